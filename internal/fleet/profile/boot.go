package profile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/render"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An Answer is what a booting machine gets. At most one of its fields is set.
type Answer struct {
	File string
	// Wait says why the machine must ask again later.
	Wait string
	// Gone says why the machine will get nothing.
	Gone string
}

// nextBootDevice is the iPXE script of a machine that has none. UEFI goes on only after a status other than 0.
const nextBootDevice = "#!ipxe\nexit 1\n"

// BootFile returns one of the files of cloud-init's NoCloud, or the iPXE script, for a machine, which is named
// by any of its identifiers. If onlyID is set, no other machine's file is returned.
func BootFile(s *ledger.Snapshot, caller auth.Caller, onlyID, machine, file string) (Answer, error) {
	in, err := match.Booting(inventory.IndexOf(s), caller, machine)
	switch {
	case err != nil:
		return Answer{}, err
	case onlyID != "" && in.GetId() != onlyID:
		return Answer{}, refusal.New(refusal.Forbidden, "the token %s is for another machine", caller.Name)
	case in.GetState() == record.Pending:
		return Answer{Wait: in.Name + " awaits approval; run: muster approve " + in.Name}, nil
	case in.GetState() == record.Retired:
		return Answer{Gone: in.Name + " is retired"}, nil
	}

	p, err := profileOf(s, in)
	if in == nil && p == nil {
		return Answer{}, refusal.New(refusal.NotFound,
			"no machine is known as %s; register it, or make a boot profile called %s", refusal.Quote(machine), Discovery)
	}
	var answer Answer
	if err == nil {
		answer.File, err = fileOf(s, p, in, file)
	}
	if err != nil {
		answer = Answer{Wait: err.Error()} // because a first boot without its files could not be repeated
	}
	return answer, nil
}

// Render returns a file as a machine gets it, or will once it is approved.
func (p Profiles) Render(ctx context.Context, caller auth.Caller, req *musterv1.RenderBootFileRequest) (*musterv1.BootFile, error) {
	file := cmp.Or(req.File, "user-data")
	if file != "meta-data" && fileNamed(file) == nil {
		return nil, refusal.OfField(refusal.Invalid, "file",
			"%s is not a boot file; use user-data, meta-data, vendor-data, network-config or ipxe", refusal.Quote(file))
	}
	s, r, err := inventory.Lookup(ctx, p.Ledger, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	if r.Retired() {
		return nil, inventory.RetiredError(caller, r)
	}
	var content string
	own, err := profileOf(s, r.Instance)
	if own != nil && !Table.Sees(caller, own) {
		return nil, refusal.New(refusal.Forbidden, "%s gets the profile %s, which has no cluster, and the token %s reads only those of %s",
			r.Name, own.Name, caller.Name, caller.Cluster)
	}
	if err == nil {
		content, err = fileOf(s, own, r.Instance, file)
	}
	if errors.Is(err, render.ErrBusy) {
		return nil, refusal.New(refusal.TooFrequent, "%v", err)
	}
	if err != nil {
		return nil, refusal.New(refusal.WrongState, "%v", err)
	}
	return &musterv1.BootFile{Content: content, Profile: own.GetName()}, nil
}

// profileOf takes nil for an unknown machine. It returns nil if the machine names no profile, and there is none for such machines.
func profileOf(s *ledger.Snapshot, in *musterv1.Instance) (*musterv1.BootProfile, error) {
	name := cmp.Or(in.GetBootProfile(), Default)
	if in == nil {
		name = Discovery
	}
	p, missing := Table.Find(s, auth.Caller{}, name)
	switch {
	case missing != nil && in.GetBootProfile() != "":
		return nil, missing
	case p.GetCluster() != "" && p.Cluster != in.GetCluster():
		return nil, fmt.Errorf("the boot profile %s belongs to a cluster that %s is not in; correct its cluster or its bootProfile", name, in.GetName())
	default:
		return p, nil
	}
}

// CheckFiles returns why a machine's profile fails for it. A profile that is still to be made is no error.
func CheckFiles(s *ledger.Snapshot, in *musterv1.Instance) error {
	p, _ := profileOf(s, in)
	for _, f := range Files {
		if _, err := fileOf(s, p, in, f.Name); err != nil {
			return err
		}
	}
	return nil
}

// NeedsSubnets reports whether a machine's files may depend on the subnets of its addresses.
func NeedsSubnets(s *ledger.Snapshot, in *musterv1.Instance) bool {
	p, _ := profileOf(s, in) // a machine without its profile gets no files
	return p.GetTemplate() || p.GetGenerateNetworkConfig()
}

func fileNamed(name string) *File {
	if i := slices.IndexFunc(Files, func(f File) bool { return f.Name == name }); i >= 0 {
		return &Files[i]
	}
	return nil
}

// fileOf takes nil for no profile, and for an unknown machine.
func fileOf(s *ledger.Snapshot, p *musterv1.BootProfile, in *musterv1.Instance, file string) (content string, err error) {
	switch {
	case file == "meta-data":
		return metaData(in), nil
	case p == nil:
	case file == "network-config" && p.GetGenerateNetworkConfig():
		content, err = render.NewMachine(s, in).NetworkConfig()
		content += "\n"
	case p.GetTemplate():
		content, err = render.NewMachine(s, in).Template(file, fileNamed(file).Get(p))
	default:
		content = fileNamed(file).Get(p)
	}
	if err != nil {
		return "", fmt.Errorf("the boot profile %s fails for %s: %w", p.Name, cmp.Or(in.GetName(), "an unknown machine"), err)
	}
	if file == render.IPXE && strings.TrimSpace(content) == "" {
		return nextBootDevice, nil
	}
	return content, nil
}

// metaData returns JSON, which is also YAML. Unlike in plain YAML, a zone called "no" stays text.
func metaData(in *musterv1.Instance) string {
	// Discovery's instance-id differs from the record's, so that cloud-init runs its first boot again.
	keys := map[string]any{"instance-id": Discovery}
	if in != nil {
		addresses := append([]string{}, fields.Addresses(in, record.InternalIP)...) // never null
		keys = map[string]any{"instance-id": in.Id, "local-hostname": in.Name, "provider-id": in.ProviderId, "internal-ips": addresses}
		for key, value := range map[string]string{
			"availability-zone": in.Zone, "region": in.Region, "rack": in.Rack,
			"cluster": in.Cluster, "instance-type": in.InstanceType,
		} {
			if value != "" {
				keys[key] = value
			}
		}
		if len(in.Labels) > 0 {
			keys["labels"] = in.Labels
		}
	}
	data, _ := json.MarshalIndent(keys, "", "  ") // only strings
	return string(data) + "\n"
}
