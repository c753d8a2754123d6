package imports

import (
	"context"
	"errors"
	"io"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/apply"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// Apply writes nothing until the client has ended its stream, like Import.
func (h Handler) Apply(ctx context.Context, caller auth.Caller, receive func() (*musterv1.ApplyRequest, error)) (*musterv1.ApplyResponse, error) {
	call := gate.CallOf(ctx)
	first, err := receive()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	options := wire.Options(first)
	if err := call.CheckWrite(options); err != nil {
		return nil, err
	}
	request, err := apply.New(caller, options)
	if err != nil {
		return nil, err
	}
	call.Log("source", options.Source, "validateOnly", options.ValidateOnly)

	ticket := h.Queue.Ticket()
	if options.ValidateOnly {
		ticket = h.Previews.Ticket()
	}
	defer ticket.Leave()
	memory := newMemoryBudget(true)
	request.CheckMemory = memory.checkPlan
	err = receiveParts(ctx, first, receive, ticket, memory, machinesOf, func(part *musterv1.ApplyRequest) error {
		part.ValidateOnly = options.ValidateOnly
		request.Add(part)
		return checkManifests(call, part)
	})
	if err != nil {
		return nil, err
	}
	report, err := request.Run(ctx, h.Edits)
	if report.GetRefusal() != "" {
		call.Log("refusal", report.Refusal)
	} else if err == nil {
		call.Log("resources", len(report.Results), "changedMachines", report.Impact.Machines)
	}
	return report, err
}

func machinesOf(part *musterv1.ApplyRequest) []*musterv1.Instance {
	machines := make([]*musterv1.Instance, len(part.Manifests)+len(part.Remove))
	for i, m := range part.Manifests {
		machines[i] = m.GetMachine()
	}
	return machines
}

// checkManifests is CheckWrite with an error that names the manifest.
func checkManifests(call *gate.Call, part *musterv1.ApplyRequest) error {
	err := call.CheckWrite(part)
	if err == nil {
		return nil
	}
	for _, m := range part.Manifests {
		if own := call.CheckWrite(&musterv1.ApplyRequest{ValidateOnly: part.ValidateOnly, Manifests: []*musterv1.Manifest{m}}); own != nil {
			return refusal.OfField(refusal.Invalid, m.Location, "%v", own)
		}
	}
	return err
}
