// Command idle-ccm is the upstream cloud-controller-manager with a provider that does
// no work. It is what the benchmarks set muster-ccm beside.
package main

import (
	"context"
	"os"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/fake"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
)

type idle struct{ *fake.Cloud }

func (c idle) InstancesV2() (cloudprovider.InstancesV2, bool) { return c, true }

func (idle) InstanceExists(context.Context, *v1.Node) (bool, error) { return true, nil }

func (idle) InstanceShutdown(context.Context, *v1.Node) (bool, error) { return false, nil }

func (idle) InstanceMetadata(_ context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	return &cloudprovider.InstanceMetadata{
		ProviderID: "idle://" + node.Name, Region: "fra", Zone: "fra-a", InstanceType: "r650",
		NodeAddresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}},
	}, nil
}

func main() {
	opts, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		panic(err)
	}
	opts.KubeCloudShared.CloudProvider.Name = "idle"
	app.ControllersDisabledByDefault.Insert(names.ServiceLBController, names.NodeRouteController)
	os.Exit(cli.Run(app.NewCloudControllerManagerCommand(opts, func(*config.CompletedConfig) cloudprovider.Interface { return idle{new(fake.Cloud)} },
		app.DefaultInitFuncConstructors, names.CCMControllerAliases(), cliflag.NamedFlagSets{}, wait.NeverStop)))
}
