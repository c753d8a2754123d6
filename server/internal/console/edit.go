package console

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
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
			{Name: "bondMode", Label: "Bond mode"}, {Name: "bootMode", Label: "Boot mode", Hint: "uefi or legacy"},
			{Name: "variables", Label: "Variables", Kind: "area", Hint: `{"disk": "/dev/sda"}`},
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
	// Etag is that of the record which the user's text came from. Only a page that shows what has changed since moves it on.
	Etag string
	// Was has a fingerprint of the text that each input began with. It comes back with the form, and shows which inputs the
	// user has edited.
	Was map[string]string
	// stored has each input's text in Old.
	stored map[string]string
	// changed has the fields of the edited inputs.
	changed []*fields.Field
}

// wasPrefix begins the name under which a form has an input's fingerprint.
const wasPrefix = "was."

func fingerprint(text string) string {
	if text == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

func (pr *pageRequest) isEdited(name string) bool {
	return pr.r.Form.Has(name) && fingerprint(pr.Value(name)) != pr.Value(wasPrefix+name)
}

func (pr *pageRequest) newRecordForm(old *musterv1.Instance) *recordForm {
	f := &recordForm{
		Groups: recordGroups(), Reason: pr.reasonInput(), Force: pr.offerForce(false),
		Old: old, Etag: old.Etag, Was: map[string]string{}, stored: map[string]string{},
	}
	for i, g := range f.Groups {
		// Another cluster is a move, which also drops a providerID of the old one.
		f.Groups[i].Inputs = slices.DeleteFunc(g.Inputs, func(in *input) bool {
			return in.Name == "cluster" && old.Id != "" || in.Name == "pool" && !pr.Caller.Grants.Have(inventory.PoolRoles...)
		})
		f.Inputs = append(f.Inputs, f.Groups[i].Inputs...)
	}
	for _, in := range f.Inputs {
		field := fieldOf(in.Name)
		in.Value = cleanText(field.Cell(old))
		if in.Kind == "area" && field.IsList() {
			in.Value = strings.ReplaceAll(in.Value, " ", "\n")
		}
		f.stored[in.Name], f.Was[in.Name] = in.Value, fingerprint(in.Value)
		if pr.isEdited(in.Name) && pr.Value(in.Name) != in.Value {
			in.Value, f.changed = pr.Value(in.Name), append(f.changed, field)
			f.Etag, f.Was[in.Name] = cmp.Or(pr.Value("etag"), old.Etag), pr.Value(wasPrefix+in.Name)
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

// editMachine saves the form on a POST. Otherwise it shows the form, with what the daemon would say to a save.
func (pr *pageRequest) editMachine() error {
	if err := pr.checkMay("UpdateInstance"); err != nil {
		return err
	}
	p, old := page{Name: "edit", Title: "Add a machine", Section: "machines"}, new(musterv1.Instance)
	if ref := pr.r.PathValue("ref"); ref != "" {
		m, err := pr.getMachine(ref)
		if err != nil {
			return err
		}
		if err := pr.callerFor("UpdateInstance").CheckOwns(m.Name, m.Cluster); err != nil {
			return err
		}
		p.Title, old = "Edit "+m.Name, m.Instance
	}
	f := pr.newRecordForm(old)
	p.Data = f
	in, paths := f.edited()
	isUnchanged := old.Id != "" && len(paths) == 0
	switch {
	case pr.isPost() && isUnchanged:
		return pr.redirect(machineLink(old.Id))
	case pr.isPost() && !f.HasErrors():
		saved, err := call[*musterv1.Instance](pr, f.request(in, paths, saveOptions{force: pr.isForced()}))
		switch {
		case err == nil:
			return pr.showSaved(old, saved)
		case isSignedOut(err):
			return err
		case !isRefusal(err): // the form finds a refusal again by itself
			pr.notice = failureNotice(err)
		}
	}
	if pr.returnToForm() {
		return nil
	}
	if (pr.isPost() || pr.Value("filledIn") != "") && !isUnchanged && !f.HasErrors() {
		pr.checkRecordForm(f, in, paths)
	}
	return pr.render(p)
}

type saveOptions struct{ force, validateOnly bool }

// request returns the write of the edited fields, and of no other.
func (f *recordForm) request(in *musterv1.Instance, paths []string, o saveOptions) proto.Message {
	in = proto.CloneOf(in)
	if in.Id == "" {
		return &musterv1.CreateInstanceRequest{Instance: in, ValidateOnly: o.validateOnly}
	}
	in.Etag = f.Etag
	return &musterv1.UpdateInstanceRequest{
		Ref: in.Id, Instance: in, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}, Force: o.force, ValidateOnly: o.validateOnly,
	}
}

func (pr *pageRequest) showSaved(old, saved *musterv1.Instance) error {
	address := machineLink(saved.Id)
	if saved.Etag == old.Etag {
		return pr.redirect(address)
	}
	n := pr.doneNotice()
	n.Warnings = saved.Warnings
	return pr.redirect(pr.withNotice(address, n))
}

// checkRecordForm puts what the daemon would refuse beside its inputs.
func (pr *pageRequest) checkRecordForm(f *recordForm, in *musterv1.Instance, paths []string) {
	_, err := call[*musterv1.Instance](pr, f.request(in, paths, saveOptions{force: pr.isForced(), validateOnly: true}))
	switch {
	case err == nil && pr.notice == nil:
		pr.notice = &notice{Tone: "info", Text: "What you typed is not saved yet."}
	case err == nil:
	case gate.Status(err).Code() == codes.Aborted:
		pr.showConflict(f)
	default:
		f.Problem = f.placeError(err, in)
		_, wouldHelp := probe[*musterv1.Instance](pr, f.request(in, paths, saveOptions{force: true, validateOnly: true}))
		f.Force = pr.offerForce(wouldHelp)
	}
}

// showConflict says what somebody else has changed since the form was opened. The next save is made on top of that.
func (pr *pageRequest) showConflict(f *recordForm) {
	f.Problem = "Somebody has changed this machine since you opened the form, so nothing was saved. What you typed is still here."
	if f.Old.State == musterv1.Instance_RETIRED {
		f.Problem += "\nThe machine is now retired."
	}
	f.Etag = f.Old.Etag
	for _, in := range f.Inputs {
		now, isField := f.stored[in.Name]
		if !isField || fingerprint(now) == pr.Value(wasPrefix+in.Name) {
			continue
		}
		f.Was[in.Name] = fingerprint(now)
		if in.Value == now {
			f.Problem += fmt.Sprintf("\n%s is now %q.", in.Label, now)
		} else {
			in.Error = fmt.Sprintf("somebody has changed it to %q; saving again replaces that with yours", now)
		}
	}
}
