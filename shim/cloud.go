// Package shim is the cloud provider that answers Kubernetes from a muster daemon.
//
// It keeps no copy of the inventory and has no matching rules: it asks. Doubt
// never destroys, so anything short of an explicit retired record leaves a Node
// where it is.
package shim

import (
	cloudprovider "k8s.io/cloud-provider"

	"github.com/muster-ccm/muster/client"
)

// ProviderName is the value of --cloud-provider.
const ProviderName = "muster"

// Cloud implements cloudprovider.Interface.
type Cloud struct {
	config config
	daemon *client.Client
}

// New reads a cloud-config. It does not need the daemon to be up.
func New(cloudConfig []byte) (*Cloud, error) {
	config, err := parseConfig(cloudConfig)
	if err != nil {
		return nil, err
	}
	daemon, err := client.New(config.Config)
	if err != nil {
		return nil, err
	}
	return &Cloud{config: config, daemon: daemon}, nil
}

// Initialize implements cloudprovider.Interface.
func (c *Cloud) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}

// ProviderName implements cloudprovider.Interface.
func (c *Cloud) ProviderName() string { return ProviderName }

// HasClusterID implements cloudprovider.Interface.
func (c *Cloud) HasClusterID() bool { return true }

// InstancesV2 implements cloudprovider.Interface.
func (c *Cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return instances{c}, true }

// Instances is superseded by InstancesV2.
func (c *Cloud) Instances() (cloudprovider.Instances, bool) { return nil, false }

// Zones is superseded by InstancesV2.
func (c *Cloud) Zones() (cloudprovider.Zones, bool) { return nil, false }

// LoadBalancer is left to MetalLB, kube-vip and their like.
func (c *Cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) { return nil, false }

// Routes is left to the CNI.
func (c *Cloud) Routes() (cloudprovider.Routes, bool) { return nil, false }

// Clusters is used by no controller.
func (c *Cloud) Clusters() (cloudprovider.Clusters, bool) { return nil, false }
