// Package identify gives a pool's member its UUID, if its record has none and its Node and its BMC agree on one.
//
// Two witnesses are needed. A hostile Node cannot choose what the BMC says, and somebody who points the record at another
// machine's BMC cannot choose what the Node says.
//
// The package stands above pool and edit, because the record is written like any other, and edit needs the pools.
package identify

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Service is safe for concurrent use.
type Service struct {
	Pools pool.Service
	Edits edit.Service
}

// Advance does a member's next step, and then fills in its UUID. The pool has a member without one advanced every minute.
func (s Service) Advance(ctx context.Context, caller auth.Caller, req *musterv1.AdvancePoolMemberRequest) (*musterv1.AdvancePoolMemberResponse, error) {
	response, err := s.Pools.Advance(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	seen := req.Observation
	uuid := s.agreedUUID(ctx, caller, seen)
	if uuid == "" {
		return response, nil
	}
	caller.Automatic, caller.Reason = true, "its Node and its BMC give this UUID"
	_, err = s.Edits.Update(ctx, caller, &musterv1.UpdateInstanceRequest{
		Ref: seen.Id, Etag: seen.Etag, Instance: &musterv1.Instance{Hardware: &musterv1.Hardware{SystemUuid: uuid}},
	})
	if err != nil { // the step stands all the same
		s.Pools.Log.Warn("a pool member's UUID was not stored", "instance", response.Member.Name, "error", err)
	}
	return response, nil
}

// agreedUUID returns "" unless the record lacks a UUID, and the Node's would pass the checks of a power command.
func (s Service) agreedUUID(ctx context.Context, caller auth.Caller, seen *musterv1.Observation) string {
	node := seen.Node
	if !node.GetManaged() || node.Duplicated || smbios.UUIDKey(node.SystemUuid) == "" {
		return ""
	}
	r, err := inventory.IndexOf(s.Pools.Ledger.Latest()).Target(caller, seen.Id, seen.Etag)
	if err != nil || smbios.UUIDKey(r.Hardware.GetSystemUuid()) != "" || r.Bmc.GetCredentials() == "" {
		return ""
	}
	reading, _ := s.Pools.Prober.Latest(ctx, r.Instance, true)
	uuid, _ := smbios.FormatUUID(node.SystemUuid)
	candidate := proto.CloneOf(r.Instance)
	candidate.Hardware = &musterv1.Hardware{SystemUuid: uuid}
	guard := power.Guard{Records: inventory.IndexOf(s.Pools.Ledger.Latest()), Caller: caller}
	if guard.CheckReading(candidate, reading) != nil {
		return ""
	}
	return uuid
}
