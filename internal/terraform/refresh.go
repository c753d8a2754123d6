package terraform

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/terraform/mapping"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Read finds drift. Any error, such as a daemon that is down, leaves the state as it is.
func (d declaredResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	if d.run.client == nil {
		return
	}
	state := mapping.FromTerraform(req.State.Raw)
	live, err := d.find(ctx, state)
	switch {
	case err != nil:
	case live != nil:
		state, err = d.refresh(ctx, state, live)
	case d.isMachine():
		// Its Node's providerID has the id, so that must outlive a daemon that is empty, or restored from an old backup.
		state["state"] = missing
	default:
		resp.State.RemoveResource(ctx)
		return
	}
	if err == nil {
		err = store(ctx, &resp.State, state)
	}
	report(&resp.Diagnostics, "Cannot read it", err)
}

// refresh asks the daemon what applying the state would change. Those values have drifted, and no others.
func (d declaredResource) refresh(ctx context.Context, state mapping.Values, live proto.Message) (mapping.Values, error) {
	if machine, ok := live.(*musterv1.Instance); ok {
		state["state"] = machine.State.String()
	}
	if state["state"] == retired {
		return state, nil
	}
	c, err := d.changeOf(nil, state)
	if err != nil {
		return nil, err
	}
	a, err := d.run.preview(ctx, true, c) // the guard is for the plan to ask
	if err != nil {
		return nil, err
	}
	result, actual := a.Results[0], d.attributes.FromMessage(live)
	switch result.Action {
	case musterv1.ApplyResult_UNCHANGED:
	case musterv1.ApplyResult_UPDATED:
		state = withDrift(state, actual, d.wantedBy(result, state, actual))
	default: // the state cannot be applied any more, as when its address has gone to another machine
		actual["id"], actual["state"] = state["id"], state["state"]
		state = actual
	}
	state["source"] = result.Source
	return state, nil
}

// wantedBy returns the values of a preview's result. That has no secrets, and only says which of them change.
func (d declaredResource) wantedBy(result *musterv1.ApplyResult, state, actual mapping.Values) mapping.Values {
	wanted := d.attributes.FromMessage(d.resourceIn(result))
	for _, a := range d.attributes {
		if !a.Sensitive {
			continue
		}
		wanted[a.Name] = actual[a.Name]
		if slices.ContainsFunc(result.Changes, func(c *musterv1.FieldChange) bool { return c.Field == a.FieldName() }) {
			wanted[a.Name] = state[a.Name]
		}
	}
	return wanted
}

// withDrift returns the state with the actual values in place of those that are not as wanted. A list is one value.
func withDrift(state, actual, wanted mapping.Values) mapping.Values {
	drifted := mapping.Values{}
	maps.Copy(drifted, state)
	for _, key := range slices.Concat(slices.Collect(maps.Keys(actual)), slices.Collect(maps.Keys(wanted))) {
		switch {
		case reflect.DeepEqual(actual[key], wanted[key]):
		case actual[key] == nil:
			delete(drifted, key)
		case objectIn(actual, key) != nil:
			drifted[key] = withDrift(objectIn(state, key), objectIn(actual, key), objectIn(wanted, key))
		default:
			drifted[key] = actual[key]
		}
	}
	return drifted
}

// ImportState takes a name, or a machine's id.
func (d declaredResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	err := errNotConfigured
	var live proto.Message
	if d.run.client != nil {
		live, err = d.get(ctx, d.run.client, req.ID)
	}
	if err == nil {
		err = store(ctx, &resp.State, d.attributes.FromMessage(live))
	}
	report(&resp.Diagnostics, "Cannot import it", err)
}
