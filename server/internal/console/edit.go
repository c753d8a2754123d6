package console

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// A group is a part of the record's form. Each input is named as its column of an export.
type group struct {
	Title  string
	Inputs []*input
}

func recordGroups() []group {
	const several = "Separate several with spaces."
	return []group{
		{"Identity", []*input{
			{Name: "name", Label: "Name"}, {Name: "cluster", Label: "Cluster", Hint: "Empty means any cluster."},
			{Name: "aliases", Label: "Aliases", Hint: "Other names that its Node may have."}, {Name: "instanceType", Label: "Type"},
		}},
		{"Place", []*input{
			{Name: "region", Label: "Region"}, {Name: "zone", Label: "Zone"}, {Name: "rack", Label: "Rack"}, {Name: "rackUnit", Label: "Lowest unit"},
		}},
		{"Addresses", []*input{
			{Name: "ip", Label: "Internal IPs", Hint: several}, {Name: "externalIp", Label: "External IPs"},
			{Name: "internalDns", Label: "Internal DNS names"}, {Name: "externalDns", Label: "External DNS names"},
		}},
		{"Hardware", []*input{
			{Name: "serial", Label: "Serial"}, {Name: "systemUuid", Label: "System UUID"}, {Name: "macs", Label: "MACs", Hint: several},
			{Name: "bmc", Label: "BMC", Hint: "redfish://HOST or ipmi://HOST"},
			{Name: "bmcCredentials", Label: "BMC credentials", Hint: "Their name, never a password."}, {Name: "pool", Label: "Machine pool"},
		}},
		{"Node", []*input{
			{Name: "labels", Label: "Labels", Kind: "area", Hint: "KEY=VALUE"}, {Name: "taints", Label: "Taints", Kind: "area", Hint: "KEY=VALUE:EFFECT"},
			{Name: "providerId", Label: "Provider ID", Hint: "Only if its Node already has another."},
		}},
		{"Boot", []*input{
			{Name: "bootProfile", Label: "Boot profile"}, {Name: "uplinks", Label: "Uplinks", Hint: "The MACs of its cabled NICs."},
			{Name: "bondMode", Label: "Bond mode"}, {Name: "variables", Label: "Variables", Kind: "area", Hint: `{"disk": "/dev/sda"}`},
		}},
		{"Notes", []*input{{Name: "notes", Label: "Notes", Kind: "area"}}},
	}
}

// A recordForm adds a machine, or edits one.
type recordForm struct {
	form
	Groups []group
	// Force is nil until the guard has refused the form.
	Reason, Force *input
	// Old is the record as it is stored now. It is empty for a new machine.
	Old *musterv1.Instance
	// Was has each input's value in Old. It comes back with the form, and shows which inputs the user has changed.
	Was map[string]string
	// changed has the fields of those inputs.
	changed []*fields.Field
}

func (pr *pageRequest) newRecordForm(old *musterv1.Instance) *recordForm {
	f := &recordForm{Groups: recordGroups(), Reason: pr.reasonInput(), Force: pr.offerForce(false), Old: old, Was: map[string]string{}}
	for i, g := range f.Groups {
		// Another cluster is a move, which also drops a providerID of the old one.
		f.Groups[i].Inputs = slices.DeleteFunc(g.Inputs, func(in *input) bool {
			return in.Name == "cluster" && old.Id != "" || in.Name == "pool" && !pr.Caller.MayOperate
		})
		f.Inputs = append(f.Inputs, f.Groups[i].Inputs...)
	}
	for _, in := range f.Inputs {
		field := fieldOf(in.Name)
		in.Value = cleanText(field.Cell(old))
		if in.Kind == "area" && field.IsList() {
			in.Value = strings.ReplaceAll(in.Value, " ", "\n")
		}
		f.Was[in.Name] = in.Value
		if typed := pr.Value(in.Name); pr.r.Form.Has(in.Name) && typed != pr.Value("was."+in.Name) {
			in.Value, f.changed = typed, append(f.changed, field)
		}
	}
	f.Inputs = append(f.Inputs, f.Reason)
	return f
}

// edited returns the record with the inputs that were changed, and their paths.
func (f *recordForm) edited() (in *musterv1.Instance, paths []string) {
	in = proto.CloneOf(f.Old)
	for _, field := range f.changed {
		if err := field.Replace(in, f.Input(field.Column).Value); err != nil {
			f.Input(field.Column).Error = err.Error()
		}
		paths = append(paths, field.Path)
	}
	return in, paths
}

func (pr *pageRequest) editMachine() (err error) {
	ref, old := pr.r.PathValue("ref"), new(musterv1.Instance)
	if err := pr.checkMay("UpdateInstance"); err != nil {
		return err
	}
	p := page{Name: "edit", Title: "Add a machine", Section: "machines"}
	if ref != "" {
		if old, err = call[*musterv1.Instance](pr, &musterv1.GetInstanceRequest{Ref: ref}); err != nil {
			return err
		}
		p.Title = "Edit " + old.Name
	}
	f := pr.newRecordForm(old)
	if p.Data = f; !pr.isPost() {
		return pr.render(p)
	}

	in, paths := f.edited()
	p.Code = http.StatusBadRequest
	if f.HasErrors() {
		return pr.render(p)
	}
	saved, err := pr.save(in, paths)
	switch {
	case err == nil && saved.Etag == old.Etag:
		return pr.redirect("/ui/machines/" + saved.Id)
	case err == nil && len(saved.Warnings) > 0:
		return pr.render(page{Name: "saved", Title: "Saved " + saved.Name, Section: "machines", Data: struct {
			Warnings []string
			Next     string
		}{saved.Warnings, "/ui/machines/" + saved.Id + "?change=" + pr.changeID}})
	case err == nil:
		return pr.redirect("/ui/machines/" + saved.Id + "?change=" + pr.changeID)
	case gate.Status(err).Code() == codes.Aborted:
		f.Problem = pr.describeOvertaking(f)
	default:
		f.Problem = f.show(err, in)
		f.Force = pr.offerForce(old.Id != "" && gate.Status(err).Code() == codes.FailedPrecondition)
	}
	p.Code = gate.HTTPCode(gate.Status(err))
	return pr.render(p)
}

func (pr *pageRequest) save(in *musterv1.Instance, paths []string) (*musterv1.Instance, error) {
	switch {
	case in.Id == "":
		return call[*musterv1.Instance](pr, &musterv1.CreateInstanceRequest{Instance: in})
	case len(paths) == 0:
		return in, nil
	default:
		return call[*musterv1.Instance](pr, &musterv1.UpdateInstanceRequest{
			Ref: in.Id, Instance: in, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}, Etag: pr.Value("etag"), Force: pr.isForced(),
		})
	}
}

// describeOvertaking says what somebody else has changed since the form was opened.
func (pr *pageRequest) describeOvertaking(f *recordForm) string {
	problem := "Somebody has changed this machine since you opened the form, so nothing was saved. What you typed is still here."
	if f.Old.State == musterv1.Instance_RETIRED {
		problem += "\nThe machine is now retired."
	}
	for _, in := range f.Inputs {
		now, isField := f.Was[in.Name]
		switch {
		case !isField || now == pr.Value("was."+in.Name):
		case in.Value == now:
			problem += fmt.Sprintf("\n%s is now %q.", in.Label, now)
		default:
			in.Error = fmt.Sprintf("somebody has changed it to %q; saving again replaces that with yours", now)
		}
	}
	return problem
}
