package terraform

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/muster-ccm/muster/internal/terraform/mapping"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// machineOutputs leaves out what is in the answer to a write, and not in the record.
func machineOutputs() mapping.Attributes {
	return mapping.Outputs(new(musterv1.Instance).ProtoReflect().Descriptor(), "impact", "warning", "warnings", "source_fields")
}

// oneMachine is the data source muster_machine.
type oneMachine struct{ run *run }

func (oneMachine) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = "muster_machine"
}

func (oneMachine) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	all := machineOutputs()
	all.Named("name").Optional, all.Named("id").Optional = true, true
	resp.Schema = schema.Schema{Description: "One machine, by its name or its id.", Attributes: mapping.Schema[schema.Attribute](all)}
}

func (o oneMachine) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	report(&resp.Diagnostics, "Cannot read the machine", o.read(ctx, mapping.FromTerraform(req.Config.Raw), &resp.State))
}

func (o oneMachine) read(ctx context.Context, config mapping.Values, state *tfsdk.State) error {
	switch {
	case o.run.client == nil:
		return errNotConfigured
	case (config["name"] == nil) == (config["id"] == nil):
		return errors.New("give either name or id")
	}
	machine, err := o.run.client.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: refOf(config)})
	if err != nil {
		return err
	}
	return store(ctx, state, mapping.Everything(machine))
}

// manyMachines is the data source muster_machines.
type manyMachines struct{ run *run }

func filters() mapping.Attributes {
	return mapping.Inputs(new(musterv1.ListInstancesRequest).ProtoReflect().Descriptor(), "page_size", "page_token")
}

func (manyMachines) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = "muster_machines"
}

func (manyMachines) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	machine := schema.Schema{Attributes: mapping.Schema[schema.Attribute](machineOutputs())}
	resp.Schema = schema.Schema{Description: "The machines that match all given filters.", Attributes: mapping.Schema[schema.Attribute](filters())}
	resp.Schema.Attributes["machines"] = schema.ListAttribute{Computed: true, ElementType: machine.Type(),
		Description: "In order of name. Each has the attributes of the data source muster_machine."}
}

func (m manyMachines) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	report(&resp.Diagnostics, "Cannot list the machines", m.read(ctx, mapping.FromTerraform(req.Config.Raw), &resp.State))
}

func (m manyMachines) read(ctx context.Context, config mapping.Values, state *tfsdk.State) error {
	if m.run.client == nil {
		return errNotConfigured
	}
	req := new(musterv1.ListInstancesRequest)
	if err := filters().ToMessage(config, req); err != nil {
		return err
	}
	machines := []any{}
	for machine, err := range m.run.client.Instances(ctx, req) {
		if err != nil {
			return err
		}
		machines = append(machines, mapping.Everything(machine))
	}
	config["machines"] = machines
	return store(ctx, state, config)
}
