package terraform

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/terraform/mapping"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A tokenResource is a token. The daemon never changes one, so a change of its meaning replaces it.
type tokenResource struct {
	run        *run
	attributes mapping.Attributes
	// declared has the names of the tokens that are in both the state and the configuration. Only those may be replaced.
	declared sync.Map
}

func newTokenResource(r *run) *tokenResource {
	all := mapping.Inputs(new(musterv1.Token).ProtoReflect().Descriptor())
	all.Named("name").Computed = true
	return &tokenResource{run: r, attributes: append(all,
		&mapping.Attribute{Name: "secret", Computed: true, Sensitive: true, Description: "An imported token has none."},
		&mapping.Attribute{Name: "create_time", Computed: true},
	)}
}

func (*tokenResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "muster_token"
}

func (t *tokenResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Description = "A token. A change of what it may do replaces it, and destroying it revokes it."
	resp.Schema.Attributes = mapping.Schema[schema.Attribute](t.attributes)
}

func (t *tokenResource) create(ctx context.Context, values mapping.Values, validateOnly bool) (*musterv1.Token, error) {
	req := &musterv1.CreateTokenRequest{Token: new(musterv1.Token), ValidateOnly: validateOnly}
	if err := t.attributes.ToMessage(values, req.Token); err != nil {
		return nil, err
	}
	return t.run.client.CreateToken(t.run.changeContext(ctx), req)
}

// find returns the state's token, or nil if that is revoked. A newer token of the same name is somebody else's.
func (t *tokenResource) find(ctx context.Context, state mapping.Values) (*musterv1.Token, error) {
	live, err := t.run.client.GetToken(ctx, &musterv1.GetTokenRequest{Ref: mapping.Text(state, "name")})
	if status.Code(err) == codes.NotFound || err == nil && mapping.Everything(live)["create_time"] != state["create_time"] {
		return nil, nil
	}
	return live, err
}

func (t *tokenResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	before, config := mapping.FromTerraform(req.State.Raw), mapping.FromTerraform(req.Config.Raw)
	if before != nil && config != nil {
		t.declared.Store(strings.ToLower(mapping.Text(before, "name")), true)
	}
	canAsk := t.run.client != nil && req.Config.Raw.IsFullyKnown()
	var err error
	switch {
	case req.Plan.Raw.Equal(req.State.Raw):
	case req.Plan.Raw.IsNull():
		err = t.checkRevocation(ctx, before, &resp.Diagnostics)
	case config["name"] == "":
		err = errBlank("name")
	case before == nil && canAsk:
		err = t.checkCreation(ctx, config)
	case before != nil:
		isSame := false
		if canAsk {
			isSame, err = t.meansTheSame(ctx, before, config)
		}
		if canAsk && !isSame && err == nil {
			err = t.checkRevocation(ctx, before, &resp.Diagnostics)
		}
		t.planChange(ctx, isSame, req.State, resp)
	}
	report(&resp.Diagnostics, "muster refuses the change", err)
}

func (t *tokenResource) checkCreation(ctx context.Context, config mapping.Values) error {
	name := mapping.Text(config, "name")
	_, isReplaced := t.declared.Load(strings.ToLower(name))
	_, err := t.create(ctx, config, true)
	switch code := status.Code(err); {
	case code == codes.NotFound, code == codes.AlreadyExists && isReplaced: // the run may yet create the token's machine
		return nil
	case code == codes.AlreadyExists:
		return errExists("the token "+name, name)
	default:
		return err
	}
}

// checkRevocation lets the tokens that a token has made end with it only if the user forces that. One may be a shim's.
func (t *tokenResource) checkRevocation(ctx context.Context, state mapping.Values, diagnostics *diag.Diagnostics) error {
	if t.run.client == nil {
		return nil
	}
	preview, err := t.revoke(ctx, state, true)
	if len(preview.GetEndedTokens()) == 0 {
		return err
	}
	ends := "revoking it also ends the tokens that it made: " + strings.Join(preview.EndedTokens, ", ")
	if !t.isForced(preview.Name) {
		return fmt.Errorf("%[1]s: %[2]s; to keep some, first run muster token revoke %[1]s --adopt NAME, "+
			"and to end them all, add its name to the provider's force", preview.Name, ends)
	}
	warn(diagnostics, preview.Name, ends)
	return nil
}

func (t *tokenResource) isForced(name string) bool {
	return change{names: []string{name}}.isIn(t.run.forced)
}

// revoke returns nil if the token is revoked already.
func (t *tokenResource) revoke(ctx context.Context, state mapping.Values, validateOnly bool) (*musterv1.Token, error) {
	live, err := t.find(ctx, state)
	if live == nil {
		return nil, err
	}
	req := &musterv1.RevokeTokenRequest{Ref: live.Name, ValidateOnly: validateOnly, Cascade: t.isForced(live.Name)}
	return t.run.client.RevokeToken(t.run.changeContext(ctx), req)
}

// meansTheSame asks the daemon whether the configuration would make the token that exists.
func (t *tokenResource) meansTheSame(ctx context.Context, state, config mapping.Values) (bool, error) {
	live, err := t.find(ctx, state)
	if live == nil || !strings.EqualFold(cmp.Or(mapping.Text(config, "name"), live.Name), live.Name) {
		return false, err
	}
	config["name"] = nil
	wanted, err := t.create(ctx, config, true)
	if status.Code(err) == codes.NotFound {
		return false, nil
	} else if err != nil {
		return false, err
	}
	wanted.Name = live.Name
	var old, next musterv1.Token
	err = cmp.Or(t.attributes.ToMessage(state, &old), t.attributes.ToMessage(config, &next))
	// A ttl counts from the creation. Of an imported token, only the end is known.
	if live.ExpireTime != nil && next.Ttl != nil && (old.Ttl == nil || old.Ttl.AsDuration() == next.Ttl.AsDuration()) {
		wanted.ExpireTime = live.ExpireTime
	}
	return reflect.DeepEqual(t.attributes.FromMessage(wanted), t.attributes.FromMessage(live)), err
}

// planChange keeps the token and its secret if only the spelling changes, and otherwise replaces it.
func (t *tokenResource) planChange(ctx context.Context, isSame bool, state tfsdk.State, resp *resource.ModifyPlanResponse) {
	before, after := mapping.FromTerraform(state.Raw), mapping.FromTerraform(resp.Plan.Raw)
	for _, a := range t.attributes {
		if !isSame {
			resp.RequiresReplace.Append(path.Root(a.Name)) // Terraform ignores those that do not change
		} else if a.Computed && after[a.Name] == nil {
			after[a.Name] = before[a.Name]
		}
	}
	if isSame {
		report(&resp.Diagnostics, "Cannot plan it", store(ctx, (*tfsdk.State)(&resp.Plan), after))
	}
}

func (t *tokenResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	values := mapping.FromTerraform(req.Plan.Raw)
	created, err := t.create(ctx, values, false)
	if err == nil {
		values["name"] = cmp.Or(mapping.Text(values, "name"), created.Name)
		values["secret"], values["create_time"] = created.Secret, mapping.Everything(created)["create_time"]
		err = store(ctx, &resp.State, values)
	}
	report(&resp.Diagnostics, "Cannot create it", err)
}

func (*tokenResource) Update(_ context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
}

func (t *tokenResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	if t.run.client == nil {
		return
	}
	state := mapping.FromTerraform(req.State.Raw)
	live, err := t.find(ctx, state)
	switch {
	case report(&resp.Diagnostics, "Cannot read it", err):
	case live == nil:
		resp.State.RemoveResource(ctx)
	case live.Suspended:
		warn(&resp.Diagnostics, "suspended tokens", "a restore has suspended "+live.Name+"; run muster token resume "+live.Name)
	case live.RotateTime != nil && state["secret"] != nil:
		warn(&resp.Diagnostics, live.Name, "it has been rotated, so the secret in the state is an old one; -replace makes a new token")
	}
}

func (t *tokenResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	state := mapping.FromTerraform(req.State.Raw)
	err := t.checkRevocation(ctx, state, &resp.Diagnostics) // no plan shows the provider a -replace
	if err == nil {
		_, err = t.revoke(ctx, state, false)
	}
	report(&resp.Diagnostics, "Cannot destroy it", err)
}

func (t *tokenResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	err := errNotConfigured
	var live *musterv1.Token
	if t.run.client != nil {
		live, err = t.run.client.GetToken(ctx, &musterv1.GetTokenRequest{Ref: req.ID})
	}
	if err == nil {
		values := t.attributes.FromMessage(live)
		values["create_time"] = mapping.Everything(live)["create_time"]
		err = store(ctx, &resp.State, values)
	}
	report(&resp.Diagnostics, "Cannot import it", err)
}
