// Package terraform is muster's provider for Terraform and OpenTofu.
//
// It holds no rule about the inventory. The state keeps what the user wrote, and the daemon's previews say whether that
// differs from the inventory, and whether a change is allowed. Terraform sends one call for each resource, so the
// provider's own work is to show the guard the run as a whole, and to keep a machine's record whatever happens to its
// address in the configuration.
package terraform

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/terraform/mapping"
	"github.com/muster-ccm/muster/internal/version"
)

// Address is the provider's source in required_providers. Its host exists nowhere, so no registry can answer for it.
const Address = "muster.internal/muster-ccm/muster"

// A musterProvider hands its run to the resources and data sources. Terraform starts one for each provider block.
type musterProvider struct{ run *run }

// NewProvider returns a provider that is not configured yet.
func NewProvider() provider.Provider { return musterProvider{&run{planned: map[string]change{}}} }

func (musterProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "muster", version.String()
}

func (musterProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema.Description = "A setting of the connection overrides its variable, such as MUSTER_TOKEN_FILE, " +
		"and that overrides the file in config. One of servers, config and MUSTER_DATA_DIR must name the daemon."
	resp.Schema.Attributes = connectionSchema()
	resp.Schema.Attributes["source_name"] = schema.StringAttribute{Optional: true,
		Description: "The source under which muster remembers what this configuration gave. The default is terraform."}
	resp.Schema.Attributes["reason"] = schema.StringAttribute{Optional: true,
		Description: "Why the run is made, as one line for the history."}
	resp.Schema.Attributes["confirm"] = schema.SetAttribute{Optional: true, ElementType: types.StringType,
		Description: "The names of machines that the run may disturb or retire, however many they are."}
	resp.Schema.Attributes["force"] = schema.SetAttribute{Optional: true, ElementType: types.StringType,
		Description: "The names of resources whose changes are made although the guard refuses them."}
}

func (p musterProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	if !req.Config.Raw.IsFullyKnown() {
		return // a default in place of an unknown setting could lead to another daemon
	}
	report(&resp.Diagnostics, "Cannot use muster", p.run.connect(ctx, mapping.FromTerraform(req.Config.Raw)))
}

func (r *run) connect(ctx context.Context, given mapping.Values) error {
	r.source = cmp.Or(mapping.Text(given, "source_name"), "terraform")
	r.forced, r.confirmed = texts(given["force"]), texts(given["confirm"])
	r.changeID, r.reason = changeid.New(), strings.TrimSpace(mapping.Text(given, "reason"))
	if err := changeid.CheckReason(r.reason); err != nil {
		return fmt.Errorf("reason: %w", err)
	}
	config, err := connectionSettings(given)
	if err != nil {
		return err
	}
	r.client, err = client.New(config)
	if err != nil {
		return err
	}
	if err := r.client.CheckDaemon(ctx); err != nil {
		return fmt.Errorf("the daemon at %s: %s", strings.Join(config.Servers, ", "), status.Convert(err).Message())
	}
	return nil
}

func (p musterProvider) Resources(context.Context) []func() resource.Resource {
	token := newTokenResource(p.run)
	all := []func() resource.Resource{func() resource.Resource { return token }}
	for _, k := range kinds {
		declared := newDeclaredResource(p.run, k)
		all = append(all, func() resource.Resource { return declared })
	}
	return all
}

func (p musterProvider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		func() datasource.DataSource { return oneMachine(p) },
		func() datasource.DataSource { return manyMachines(p) },
	}
}

// report adds an error, if there is one, and reports whether there was.
func report(diagnostics *diag.Diagnostics, summary string, err error) bool {
	if err != nil {
		diagnostics.AddError(summary, status.Convert(err).Message())
	}
	return err != nil
}

// texts returns the strings of a list or a set.
func texts(value any) (all []string) {
	items, _ := value.([]any)
	for _, item := range items {
		if text, ok := item.(string); ok {
			all = append(all, text)
		}
	}
	return all
}
