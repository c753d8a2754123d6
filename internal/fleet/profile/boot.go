package profile

import (
	"cmp"
	"encoding/json"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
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

// BootFile returns one of the files of cloud-init's NoCloud for a machine, which is named
// by any of its identifiers. If onlyID is set, no other machine's file is returned.
func BootFile(s *ledger.Snapshot, caller auth.Caller, onlyID, machine, file string) (Answer, error) {
	in, err := match.Booting(inventory.IndexOf(s), caller, machine)
	name := cmp.Or(in.GetBootProfile(), Default)
	switch {
	case err != nil:
		return Answer{}, err
	case onlyID != "" && in.GetId() != onlyID:
		return Answer{}, refusal.New(refusal.Forbidden, "the token %s is for another machine", caller.Name)
	case in == nil:
		name = Discovery
	case in.State == record.Pending:
		return Answer{Wait: in.Name + " awaits approval; run: muster approve " + in.Name}, nil
	case in.State == record.Retired:
		return Answer{Gone: in.Name + " is retired"}, nil
	}

	files, missing := Table.Find(s, caller, name)
	switch {
	case missing != nil && in == nil:
		return Answer{}, refusal.New(refusal.NotFound,
			"no machine is known as %s; register it, or make a boot profile called %s", refusal.Quote(machine), name)
	case missing != nil && in.BootProfile != "":
		return Answer{Wait: missing.Error()}, nil // because a first boot without the profile could not be repeated
	}
	return Answer{File: map[string]string{
		"meta-data":      metaData(in),
		"user-data":      files.GetUserData(),
		"vendor-data":    files.GetVendorData(),
		"network-config": files.GetNetworkConfig(),
	}[file]}, nil
}

// metaData returns JSON, which is also YAML. Unlike in plain YAML, a zone called "no" stays text.
func metaData(in *musterv1.Instance) string {
	// Discovery's instance-id differs from the record's, so that cloud-init runs its first boot again.
	keys := map[string]any{"instance-id": Discovery}
	if in != nil {
		addresses := []string{}
		for _, a := range in.Addresses {
			if a.Type == record.InternalIP {
				addresses = append(addresses, a.Address)
			}
		}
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
