package terraform

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/muster-ccm/muster/internal/terraform/mapping"
)

// ModifyPlan asks the daemon about a change, so that a refusal stops the run before anything is written. What is not
// known yet is asked about during the apply, when Terraform plans each resource again.
func (d declaredResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	before := mapping.FromTerraform(req.State.Raw)
	var err error
	switch {
	case req.Plan.Raw.IsNull():
		err = d.planRemoval(ctx, before, resp)
	case mapping.FromTerraform(req.Config.Raw)["id"] == "":
		err = errBlank("id")
	case before == nil:
		err = d.planCreation(ctx, req, resp)
	case !d.isMachine() && mapping.FromTerraform(req.Plan.Raw)["name"] != before["name"]:
		resp.RequiresReplace.Append(path.Root("name")) // Terraform then plans the creation with another call
		err = d.planRemoval(ctx, before, resp)
	default:
		err = d.planUpdate(ctx, before, req, resp)
	}
	report(&resp.Diagnostics, "muster refuses the change", err)
}

func (d declaredResource) planRemoval(ctx context.Context, before mapping.Values, resp *resource.ModifyPlanResponse) error {
	if d.run.client == nil {
		return nil
	}
	if exists, err := d.exists(ctx, before); !exists {
		return err
	}
	c, _ := d.changeOf(before, nil)
	a, err := d.run.plan(ctx, c)
	name := mapping.Text(before, "name")
	switch {
	case err == nil:
		warn(&resp.Diagnostics, name, d.run.newWarnings(a)...)
	case !d.isMachine() && a.ApplyResponse != nil:
		// Terraform plans removals in any order, so the run may yet take a pool's members out of it.
		warn(&resp.Diagnostics, name, "it cannot be destroyed unless the run first mends this: "+err.Error())
		return nil
	}
	return err
}

// planCreation refuses a name that is taken. Otherwise a new address in the configuration would retire a machine, and
// register it again.
func (d declaredResource) planCreation(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) error {
	if d.run.client == nil {
		return nil
	}
	after := mapping.FromTerraform(req.Config.Raw)
	for _, key := range []string{"name", "id"} {
		if mapping.Text(after, key) == "" {
			continue
		}
		exists, err := d.exists(ctx, mapping.Values{key: after[key]})
		if exists {
			err = errExists(mapping.Text(after, key), mapping.Text(after, key))
		}
		if err != nil {
			return err
		}
	}
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("source"), d.run.source)...)
	return d.previewPlan(ctx, nil, req, resp)
}

func (d declaredResource) planUpdate(
	ctx context.Context, before mapping.Values, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) error {
	state := mapping.Text(before, "state")
	switch {
	case !req.Plan.Raw.Equal(req.State.Raw) || state == missing:
	case state == retired: // an error would hold up every other resource, and even this one's destruction
		warn(&resp.Diagnostics, mapping.Text(before, "name"),
			"it has been retired; remove it from the configuration, or run muster reinstate "+refOf(before))
		return nil
	case d.run.client == nil || before["source"] == d.run.source:
		return nil
	}
	set := func(name string, value any) {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root(name), value)...)
	}
	if d.isMachine() {
		var id types.String
		resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("id"), &id)...)
		if id.IsNull() {
			set("id", refOf(before))
		} else if !id.IsUnknown() && !strings.EqualFold(id.ValueString(), refOf(before)) {
			return fmt.Errorf("id: %s has the id %s, which never changes; leave id out, or declare the other machine "+
				"at an address of its own", before["name"], refOf(before))
		}
		set("state", types.StringUnknown())
		if state == "ACTIVE" {
			set("state", state)
		}
	}
	if d.run.client == nil {
		return nil
	}
	set("source", d.run.source)
	return d.previewPlan(ctx, before, req, resp)
}

func (d declaredResource) previewPlan(
	ctx context.Context, before mapping.Values, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) error {
	if !req.Config.Raw.IsFullyKnown() {
		return nil
	}
	after := mapping.FromTerraform(resp.Plan.Raw)
	c, err := d.changeOf(before, after)
	if err != nil {
		return err
	}
	a, err := d.run.plan(ctx, c)
	if err == nil && before == nil {
		err = checkIsNew(a.Results[0]) // its hardware may be that of a pending machine
	}
	if err != nil {
		return err
	}
	warnings := slices.Concat(a.Results[0].Warnings, d.run.newWarnings(a))
	if kept := keptValues("", before, after, d.attributes.FromMessage(d.resourceIn(a.Results[0]))); len(kept) > 0 {
		warnings = append(warnings, "the plan shows these as removed, but muster keeps them, because this configuration "+
			"did not give them their values: "+strings.Join(kept, ", "))
	}
	warn(&resp.Diagnostics, a.Results[0].Name, warnings...)
	return nil
}

// keptValues names the values that a plan removes from the state, and that the daemon's result still has.
func keptValues(prefix string, before, after, result mapping.Values) (kept []string) {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if inner, isObject := before[key].(mapping.Values); isObject {
			kept = append(kept, keptValues(prefix+key+".", inner, objectIn(after, key), objectIn(result, key))...)
		} else if before[key] != nil && (after[key] == nil || after[key] == "") && reflect.DeepEqual(before[key], result[key]) {
			kept = append(kept, prefix+key)
		}
	}
	return kept
}

// objectIn returns an object or a map among the values, or nil.
func objectIn(values mapping.Values, key string) mapping.Values {
	object, _ := values[key].(mapping.Values)
	return object
}
