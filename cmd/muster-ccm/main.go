// Command muster-ccm is Kubernetes' cloud-controller-manager, with a muster
// daemon as its cloud.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client-go's metrics

	"github.com/muster-ccm/muster/internal/version"
	"github.com/muster-ccm/muster/shim"
)

func main() {
	opts, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		fail(err)
	}
	setDefaults(opts)
	os.Exit(cli.Run(command(opts)))
}

func fail(err error) {
	fmt.Fprintln(os.Stderr, "error:", err)
	os.Exit(1)
}

func setDefaults(opts *options.CloudControllerManagerOptions) {
	opts.KubeCloudShared.CloudProvider.Name = shim.ProviderName
	// A distribution's built-in provider may hold upstream's Lease and port.
	opts.Generic.LeaderElection.ResourceName = "muster-ccm"
	opts.SecureServing.BindPort = 10268
	// Upstream's limits initialise about 7 Nodes a second. API Priority and
	// Fairness protects the API server at these higher ones.
	opts.Generic.ClientConnection.QPS = 2000
	opts.Generic.ClientConnection.Burst = 4000
	opts.NodeController.ConcurrentNodeSyncs = 32
	opts.NodeLifecycleController.ConcurrentNodeLifecycleSyncs = 16
}

func command(opts *options.CloudControllerManagerOptions) *cobra.Command {
	// These are disabled rather than removed, so that a --controllers list written for another provider still works.
	app.ControllersDisabledByDefault.Insert(names.ServiceLBController, names.NodeRouteController)

	var own cliflag.NamedFlagSets
	extra := own.FlagSet("muster").String("cloud-config-extra", "",
		"More keys for the cloud-config, as YAML, so that settings need not share a file with the token. "+
			"A key in both is an error.")
	fallbacks := own.FlagSet("muster").StringSlice("fallback-api-servers", nil,
		"In a pod: HOST:PORT addresses to try, in order, if the kubernetes Service does not answer at the start, "+
			"as before kube-proxy runs.")

	var cloud *shim.Cloud
	attach := func(manager *config.CompletedConfig) cloudprovider.Interface { return cloud.Attach(manager) }
	cmd := app.NewCloudControllerManagerCommand(
		opts, attach, app.DefaultInitFuncConstructors, names.CCMControllerAliases(), own, wait.NeverStop)
	cmd.Use = "muster-ccm --cloud-config=FILE"
	cmd.Long = "muster-ccm is Kubernetes' cloud-controller-manager, with a muster daemon as its cloud."

	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if cmd.Flags().Changed("version") { // upstream would print Kubernetes' version
			fmt.Fprintln(cmd.OutOrStdout(), "muster-ccm", version.String())
			return nil
		}
		cloud, err = newCloud(opts.KubeCloudShared.CloudProvider, *extra)
		if err != nil {
			fail(err) // if it were returned, upstream would log it quoted and escaped, on one line
		}
		if err := findAPIServer(cmd.Context(), opts, *fallbacks); err != nil {
			fail(err)
		}
		return run(cmd, args)
	}
	return cmd
}

func newCloud(opts *options.CloudProviderOptions, extra string) (*shim.Cloud, error) {
	if opts.Name != shim.ProviderName {
		return nil, fmt.Errorf("--cloud-provider is %q, but this program provides only %q; leave the flag out",
			opts.Name, shim.ProviderName)
	}
	if opts.CloudConfigFile == "" {
		return nil, errors.New("--cloud-config is required: a YAML file that says where the daemon is")
	}
	data, err := os.ReadFile(opts.CloudConfigFile)
	if err != nil {
		return nil, fmt.Errorf("--cloud-config: %w", err)
	}
	cloud, err := shim.New(data, []byte(extra))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", opts.CloudConfigFile, err)
	}
	return cloud, nil
}
