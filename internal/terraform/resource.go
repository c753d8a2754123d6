package terraform

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/terraform/mapping"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A declaredResource is the resource of one kind. This file has its schema and its writes.
type declaredResource struct {
	kind
	run        *run
	attributes mapping.Attributes
}

// The values of a machine's attribute state, beside ACTIVE and PENDING.
const (
	retired = "RETIRED"
	missing = "MISSING"
)

func newDeclaredResource(r *run, k kind) declaredResource {
	all := mapping.Inputs(k.field().Message(), append([]string{"etag", "source"}, k.except...)...)
	for _, a := range all {
		a.Sensitive = k.holdsSecrets && a.IsText() && a.Name != "name" && a.Name != "cluster"
	}
	name := all.Named("name")
	name.Required, name.Optional = true, false
	all = append(all, &mapping.Attribute{Name: "source", Computed: true,
		Description: "The source that manages it. If that is not the provider's, the next apply takes it over."})
	if k.isMachine() {
		all.Named("id").Computed = true
		all = append(all, &mapping.Attribute{Name: "state", Computed: true,
			Description: "ACTIVE, PENDING or RETIRED, or MISSING if muster has no such record."})
	}
	return declaredResource{k, r, all}
}

func (d declaredResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "muster_" + d.fieldName
}

func (d declaredResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{Description: d.description, Attributes: mapping.Schema[schema.Attribute](d.attributes)}
}

// refOf returns what finds a resource.
func refOf(values mapping.Values) string {
	return cmp.Or(mapping.Text(values, "id"), mapping.Text(values, "name"))
}

// changeOf returns the change from one set of values to another. Either may be nil.
func (d declaredResource) changeOf(before, after mapping.Values) (change, error) {
	c := change{kind: d.name, ref: cmp.Or(refOf(after), refOf(before))}
	c.names = []string{mapping.Text(before, "name"), mapping.Text(after, "name")}
	if after == nil {
		return c, nil
	}
	c.manifest = &musterv1.Manifest{Location: "muster_" + d.fieldName + " " + mapping.Text(after, "name")}
	for _, a := range d.attributes {
		// The message cannot tell these from none. An empty text or list is not given, so a blank cell of a table erases nothing.
		if after[a.Name] == false || after[a.Name] == 0.0 {
			c.manifest.Clear = append(c.manifest.Clear, a.FieldName())
		}
	}
	err := d.attributes.ToMessage(after, c.manifest.ProtoReflect().Mutable(d.field()).Message().Interface())
	// A machine whose record is lost may be running. With a providerID it counts as installed, and so gets no installer.
	if machine := c.manifest.GetMachine(); before["state"] == missing {
		machine.ProviderId = cmp.Or(machine.ProviderId, nodekeys.ProviderID(c.ref))
	}
	return c, err
}

// find returns the resource that the values are about, or nil if muster has none.
func (d declaredResource) find(ctx context.Context, values mapping.Values) (proto.Message, error) {
	live, err := d.get(ctx, d.run.client, refOf(values))
	if status.Code(err) == codes.NotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	id := mapping.Text(values, "id")
	if machine, ok := live.(*musterv1.Instance); ok && id != "" && !strings.EqualFold(machine.Id, id) {
		return nil, nil // that is its name, and not its id
	}
	return live, nil
}

// exists reports whether muster has the resource. A retired machine does not count.
func (d declaredResource) exists(ctx context.Context, values mapping.Values) (bool, error) {
	live, err := d.find(ctx, values)
	machine, _ := live.(*musterv1.Instance)
	return live != nil && machine.GetState() != musterv1.Instance_RETIRED, err
}

func errExists(what, ref string) error {
	return fmt.Errorf("%s exists already, and is not created again; if its address in the configuration has changed, "+
		"add a moved block, and otherwise import it, with the id %q", what, ref)
}

// errBlank is for an attribute that muster would fill in. Terraform lets no provider replace a given value, even an empty one.
func errBlank(attribute string) error {
	return fmt.Errorf("%s: is empty; to have muster choose one, leave it out or give null", attribute)
}

// checkIsNew accepts the creation of a resource, and the return of a retired machine.
func checkIsNew(result *musterv1.ApplyResult) error {
	isReturn := func(c *musterv1.FieldChange) bool { return c.Field == "state" && c.OldValue == retired }
	if result.Action == musterv1.ApplyResult_CREATED || slices.ContainsFunc(result.Changes, isReturn) {
		return nil
	}
	return errExists(result.Name, cmp.Or(result.Resource.GetMachine().GetId(), result.Name))
}

func (d declaredResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	report(&resp.Diagnostics, "Cannot create it", d.write(ctx, nil, req.Plan, &resp.State, checkIsNew))
}

func (d declaredResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	report(&resp.Diagnostics, "Cannot change it", d.write(ctx, mapping.FromTerraform(req.State.Raw), req.Plan, &resp.State, nil))
}

// write makes a planned change. The state gets the plan's values, and so keeps the user's spelling.
func (d declaredResource) write(
	ctx context.Context, before mapping.Values, plan tfsdk.Plan, state *tfsdk.State, check func(*musterv1.ApplyResult) error,
) error {
	after := mapping.FromTerraform(plan.Raw)
	c, err := d.changeOf(before, after)
	if err != nil {
		return err
	}
	a, err := d.run.write(ctx, c, check)
	if err != nil {
		return err
	}
	after["source"] = d.run.source
	if machine := a.Results[0].Resource.GetMachine(); machine != nil {
		after["id"] = cmp.Or(mapping.Text(after, "id"), machine.Id)
		after["state"] = cmp.Or(mapping.Text(after, "state"), machine.State.String())
	}
	return store(ctx, state, after)
}

func (d declaredResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	before := mapping.FromTerraform(req.State.Raw)
	exists, err := d.exists(ctx, before)
	if exists {
		c, _ := d.changeOf(before, nil)
		_, err = d.run.write(ctx, c, nil)
	}
	report(&resp.Diagnostics, "Cannot destroy it", err)
}

// store replaces a state. It leaves the state as it is if it fails.
func store(ctx context.Context, state *tfsdk.State, values mapping.Values) error {
	raw, err := mapping.ToTerraform(values, state.Schema.Type().TerraformType(ctx))
	if err == nil {
		state.Raw = raw
	}
	return err
}

// warn adds a warning about a resource. Terraform shows only the first of those that have the same summary.
func warn(diagnostics *diag.Diagnostics, name string, warnings ...string) {
	if len(warnings) > 0 {
		diagnostics.AddWarning("muster warns about "+name, strings.Join(warnings, "\n"))
	}
}
