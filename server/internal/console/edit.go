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
	Reason *input
	// Old is the record as it is stored now. It is empty for a new machine.
	Old *musterv1.Instance
	// Was has each input's value in Old. It comes back with the form, and shows which inputs the visitor has changed.
	Was map[string]string
	// changed has the fields of those inputs.
	changed []*fields.Field
}

func (v *visit) newRecordForm(old *musterv1.Instance) *recordForm {
	f := &recordForm{Groups: recordGroups(), Reason: v.reasonInput(), Old: old, Was: map[string]string{}}
	for i, g := range f.Groups {
		// Another cluster is a move, which has a guard of its own.
		f.Groups[i].Inputs = slices.DeleteFunc(g.Inputs, func(in *input) bool {
			return in.Name == "cluster" && old.Id != "" || in.Name == "pool" && !v.Caller.MayOperate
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
		if typed := v.Value(in.Name); v.r.Form.Has(in.Name) && typed != v.Value("was."+in.Name) {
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

func (v *visit) editMachine() (err error) {
	ref, old := v.r.PathValue("ref"), new(musterv1.Instance)
	if err := v.checkMay("UpdateInstance"); err != nil {
		return err
	}
	p := page{Name: "edit", Title: "Add a machine", Section: "machines"}
	if ref != "" {
		if old, err = call[*musterv1.Instance](v, &musterv1.GetInstanceRequest{Ref: ref}); err != nil {
			return err
		}
		p.Title = "Edit " + old.Name
	}
	f := v.newRecordForm(old)
	if p.Data = f; !v.isPost() {
		return v.render(p)
	}

	in, paths := f.edited()
	p.Code = http.StatusBadRequest
	if f.HasErrors() {
		return v.render(p)
	}
	saved, err := v.save(in, paths)
	switch {
	case err == nil && saved.Etag == old.Etag:
		return v.redirect("/ui/machines/" + saved.Id)
	case err == nil:
		return v.redirect("/ui/machines/" + saved.Id + "?change=" + v.changeID)
	case gate.Status(err).Code() == codes.Aborted:
		f.Problem = v.describeOvertaking(f)
	default:
		f.Problem = f.show(err, in)
	}
	p.Code = gate.HTTPCode(gate.Status(err))
	return v.render(p)
}

func (v *visit) save(in *musterv1.Instance, paths []string) (*musterv1.Instance, error) {
	switch {
	case in.Id == "":
		return call[*musterv1.Instance](v, &musterv1.CreateInstanceRequest{Instance: in})
	case len(paths) == 0:
		return in, nil
	default:
		return call[*musterv1.Instance](v, &musterv1.UpdateInstanceRequest{
			Ref: in.Id, Instance: in, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}, Etag: v.Value("etag"),
		})
	}
}

// describeOvertaking says what somebody else has changed since the form was opened.
func (v *visit) describeOvertaking(f *recordForm) string {
	problem := "Somebody has changed this machine since you opened the form, so nothing was saved. What you typed is still here."
	if f.Old.State == musterv1.Instance_RETIRED {
		problem += "\nThe machine is now retired."
	}
	for _, in := range f.Inputs {
		now, isField := f.Was[in.Name]
		switch {
		case !isField || now == v.Value("was."+in.Name):
		case in.Value == now:
			problem += fmt.Sprintf("\n%s is now %q.", in.Label, now)
		default:
			in.Error = fmt.Sprintf("somebody has changed it to %q; saving again replaces that with yours", now)
		}
	}
	return problem
}
