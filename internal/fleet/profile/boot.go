package profile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/render"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The names of files that have a meaning.
const (
	MetaData      = "meta-data"
	UserData      = "user-data"
	networkConfig = "network-config"
)

// Render returns a file as a machine gets it while it is being installed, with placeholders for its secrets.
func (p Profiles) Render(ctx context.Context, caller auth.Caller, req *musterv1.RenderBootFileRequest) (*musterv1.BootFile, error) {
	file := cmp.Or(req.File, UserData)
	if file != MetaData && fileNamed(file) == nil {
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
	own, err := Of(s, r.Instance)
	if own != nil && !Table.Sees(caller, own) {
		return nil, refusal.New(refusal.Forbidden, "%s gets the profile %s, which has no cluster, and %s reads only those of %s",
			r.Name, own.Name, caller.Describe(), caller.Clusters)
	}
	if err == nil {
		content, err = FileOf(s, own, r.Instance, file, render.Placeholders)
	}
	if errors.Is(err, render.ErrBusy) {
		return nil, refusal.New(refusal.TooFrequent, "%v", err)
	}
	if err != nil {
		return nil, refusal.New(refusal.WrongState, "%v", err)
	}
	return &musterv1.BootFile{Content: content, Profile: own.GetName()}, nil
}

// Of returns a machine's profile, and takes nil for an unknown machine. It returns nil if the machine names no profile, and
// there is none for such machines.
func Of(s *ledger.Snapshot, in *musterv1.Instance) (*musterv1.BootProfile, error) {
	name := cmp.Or(in.GetBootProfile(), Default)
	if in == nil {
		name = Discovery
	}
	p, missing := Table.Find(s, auth.Caller{}, name)
	switch {
	case missing != nil && in.GetBootProfile() != "":
		return nil, missing
	case p.GetCluster() != "" && p.Cluster != in.GetCluster():
		return nil, fmt.Errorf("the boot profile %s belongs to a cluster that %s is not in; correct its cluster or its bootProfile",
			name, render.NewMachine(s, in).StoredName())
	default:
		return p, nil
	}
}

// Exists reports whether a record with this bootProfile has a profile. A list asks for each row, so it words no error.
func Exists(s *ledger.Snapshot, bootProfile string) bool {
	return rows.Get(s, cmp.Or(bootProfile, Default)) != nil
}

// InstallTimeout is how long an installation with a profile may take.
func InstallTimeout(p *musterv1.BootProfile) time.Duration {
	return cmp.Or(p.GetInstallTimeout().AsDuration(), time.Hour)
}

// CheckFiles returns why a machine's profile is missing, is another cluster's, or fails for it. A machine need not have one.
func CheckFiles(s *ledger.Snapshot, in *musterv1.Instance) error {
	p, err := Of(s, in)
	if err != nil {
		return err
	}
	return CheckFilesWith(s, p, in, render.Placeholders)
}

// CheckFilesWith returns the first error of any of a profile's files.
func CheckFilesWith(s *ledger.Snapshot, p *musterv1.BootProfile, in *musterv1.Instance, secrets render.Secrets) error {
	for _, f := range Files {
		if _, err := FileOf(s, p, in, f.Name, secrets); err != nil {
			return err
		}
	}
	return nil
}

// CheckInstalls returns why a machine's profile could install nothing on it.
func CheckInstalls(s *ledger.Snapshot, in *musterv1.Instance) error {
	p, err := Of(s, in)
	switch {
	case err != nil:
		return err
	case p == nil:
		return fmt.Errorf("it names no boot profile, and there is none called %s; run muster set %s --boot-profile NAME", Default, in.Name)
	case strings.TrimSpace(p.GetIpxe()+p.UserData) == "":
		return fmt.Errorf("its boot profile %[1]s has neither an iPXE script nor user-data; add them with muster profile set %[1]s", p.Name)
	default:
		return CheckFilesWith(s, p, in, render.Placeholders)
	}
}

// NeedsSubnets reports whether a machine's files may depend on the subnets of its addresses.
func NeedsSubnets(s *ledger.Snapshot, in *musterv1.Instance) bool {
	p, _ := Of(s, in) // a machine without its profile gets no files
	return p.GetTemplate() || p.GetGenerateNetworkConfig()
}

func fileNamed(name string) *File {
	if i := slices.IndexFunc(Files, func(f File) bool { return f.Name == name }); i >= 0 {
		return &Files[i]
	}
	return nil
}

// HarmlessFile returns a file if it is made from the record alone. Such a file installs nothing, and has no secret.
func HarmlessFile(s *ledger.Snapshot, p *musterv1.BootProfile, in *musterv1.Instance, file string) (content string, isHarmless bool) {
	if file != MetaData && (file != networkConfig || !p.GetGenerateNetworkConfig()) {
		return "", false
	}
	content, err := FileOf(s, p, in, file, render.Secrets{})
	return content, err == nil
}

// FileOf takes nil for no profile, and for an unknown machine.
func FileOf(s *ledger.Snapshot, p *musterv1.BootProfile, in *musterv1.Instance, file string, secrets render.Secrets) (content string, err error) {
	switch {
	case file == MetaData:
		return metaData(in), nil
	case p == nil:
	case file == networkConfig && p.GetGenerateNetworkConfig():
		content, err = render.NewMachine(s, in).NetworkConfig()
		content += "\n"
	case p.GetTemplate() && fileNamed(file).Get(p) != "":
		content, err = render.NewMachine(s, in).With(secrets).Template(file, fileNamed(file).Get(p))
	default:
		content = fileNamed(file).Get(p)
	}
	if err != nil {
		name := cmp.Or(render.NewMachine(s, in).StoredName(), "an unknown machine")
		return "", fmt.Errorf("the boot profile %s fails for %s: %w", p.Name, name, err)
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
