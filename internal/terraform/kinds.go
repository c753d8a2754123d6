package terraform

import (
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/client"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A kind is one of those that a manifest can have.
type kind struct {
	// name is the API's. fieldName is that of the manifest's field, and of the resource after muster_.
	name, fieldName string
	description     string
	// except has the fields, beside the etag and the source, that are not Terraform's to give.
	except []string
	// holdsSecrets makes every text sensitive, except the name and the cluster.
	holdsSecrets bool
	get          func(ctx context.Context, c *client.Client, ref string) (proto.Message, error)
}

const machineKind = "Machine"

var kinds = []kind{
	{
		name: machineKind, fieldName: "machine", except: []string{"maintenance"},
		description: "A machine's record. A change of its name or cluster is made in place. Destroying it retires the record.",
		get: func(ctx context.Context, c *client.Client, ref string) (proto.Message, error) {
			return c.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: ref})
		},
	},
	{
		name: "MachinePool", fieldName: "machine_pool",
		description: "A group of machines that an autoscaler may switch on and off.",
		get: func(ctx context.Context, c *client.Client, ref string) (proto.Message, error) {
			return c.GetMachinePool(ctx, &musterv1.GetMachinePoolRequest{Ref: ref})
		},
	},
	{
		name: "AddressPool", fieldName: "address_pool",
		description: "The addresses that Services of type LoadBalancer get.",
		get: func(ctx context.Context, c *client.Client, ref string) (proto.Message, error) {
			return c.GetAddressPool(ctx, &musterv1.GetAddressPoolRequest{Ref: ref})
		},
	},
	{
		name: "Subnet", fieldName: "subnet",
		description: "A subnet, which gives its settings to the machines' addresses in it.",
		get: func(ctx context.Context, c *client.Client, ref string) (proto.Message, error) {
			return c.GetSubnet(ctx, &musterv1.GetSubnetRequest{Ref: ref})
		},
	},
	{
		name: "BootProfile", fieldName: "boot_profile", holdsSecrets: true,
		description: "The files that a booting machine gets.",
		get: func(ctx context.Context, c *client.Client, ref string) (proto.Message, error) {
			return c.GetBootProfile(ctx, &musterv1.GetBootProfileRequest{Ref: ref})
		},
	},
}

func (k kind) isMachine() bool { return k.name == machineKind }

// field returns the manifest's field for this kind.
func (k kind) field() protoreflect.FieldDescriptor {
	return new(musterv1.Manifest).ProtoReflect().Descriptor().Fields().ByTextName(k.fieldName)
}

// resourceIn returns the resource as a change leaves it.
func (k kind) resourceIn(result *musterv1.ApplyResult) proto.Message {
	return result.Resource.ProtoReflect().Get(k.field()).Message().Interface()
}
