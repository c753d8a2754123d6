package power

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Guard makes sure that a command reaches the machine that it is meant for, and no other.
// Its errors read as the end of a sentence that names the machine, such as "n1 cannot be switched:".
type Guard struct {
	Records *inventory.Index
	Prober  *bmc.Prober
	// Caller is told only of the records that it may see.
	Caller auth.Caller
	// AllowMissingUUID lets a record or a BMC without a UUID pass. A different UUID never does.
	AllowMissingUUID bool
}

// CheckRecord makes the checks that need no answer from the BMC.
func (g Guard) CheckRecord(in *musterv1.Instance) error {
	switch {
	case in.State != record.Active:
		return errors.New("it is not active, so its BMC address may have been given to another machine")
	case in.Bmc.GetCredentials() == "":
		return fmt.Errorf("it has no BMC with credentials; run muster set %s --bmc URL --bmc-credentials NAME", in.Name)
	}
	if err := g.Prober.CheckControl(in); err != nil {
		return OfBMC(err)
	}
	if other := g.otherWith(in, record.SameBMC(in.Bmc)...); other != "" {
		return fmt.Errorf("%s has the same BMC; correct bmc.url, which needs the system's path if one BMC has several", other)
	}
	uuid := smbios.UUIDKey(in.Hardware.GetSystemUuid())
	if uuid == "" && !g.AllowMissingUUID {
		return fmt.Errorf("its record has no UUID to compare the BMC's with; run muster set %s --uuid UUID", in.Name)
	}
	if other := g.otherWith(in, record.ByUUID.Of(uuid)); other != "" {
		return fmt.Errorf("%s has the same UUID; correct hardware.systemUuid", other)
	}
	return nil
}

// CheckReading checks that a reading is from the record's own BMC.
func (g Guard) CheckReading(in *musterv1.Instance, reading bmc.Reading) error {
	reported := slices.DeleteFunc(slices.Clone(reading.UUIDs), func(uuid string) bool { return smbios.UUIDKey(uuid) == "" })
	if len(reported) == 0 && !g.AllowMissingUUID {
		return errors.New("its BMC gives no UUID, so nothing shows that it is this machine's BMC")
	}
	checked := rejectWrongBMC(in.Hardware.GetSystemUuid(), bmc.Reading{UUIDs: reported, UUIDIsOfBMC: reading.UUIDIsOfBMC})
	if checked.Problem != "" {
		return OfBMC(errors.New(checked.Problem))
	}
	for _, uuid := range reported {
		if other := g.otherWith(in, record.ByUUID.Of(smbios.UUIDKey(uuid))); other != "" {
			return fmt.Errorf("its BMC gives the UUID of %s; correct bmc.url", other)
		}
	}
	return nil
}

// otherWith names another live record, of any cluster, that has one of the identifiers.
func (g Guard) otherWith(in *musterv1.Instance, ids ...record.Identifier) string {
	others := inventory.All.Where(func(r *inventory.Record) bool { return r.Live() && r.Id != in.Id })
	for _, id := range ids {
		if other := g.Records.First(id, others); other != nil {
			return other.DescribeTo(g.Caller)
		}
	}
	return ""
}

// OfBMC words an error of the package bmc like a Guard's.
func OfBMC(err error) error { return fmt.Errorf("its BMC: %w", err) }
