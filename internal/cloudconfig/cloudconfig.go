// Package cloudconfig reads the shim's configuration file.
package cloudconfig

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/internal/serviceplan"
	"github.com/muster-ccm/muster/internal/text/strictyaml"
)

// Config is a cloud-config: how to reach the daemon, and what to do with Nodes and Services.
type Config struct {
	Connection    client.Config        `yaml:",inline"`
	Settings      nodeplan.Settings    `yaml:",inline"`
	Autoscaler    Autoscaler           `yaml:"autoscaler"`
	LoadBalancers serviceplan.Settings `yaml:"loadBalancers"`
	JoinTokens    JoinTokens           `yaml:"joinTokens"`
	Drain         Drain                `yaml:"drain"`
}

// Drain says whether the shim looks at the pods of cordoned Nodes, and evicts them when a record asks for it.
type Drain struct {
	Enabled bool `yaml:"enabled"`
}

// Autoscaler says where the shim serves cluster-autoscaler. Without Listen it does not, and leaves machine pools alone.
type Autoscaler struct {
	// Listen is unix:PATH, or HOST:PORT, which needs the three files.
	Listen       string `yaml:"listen"`
	CertFile     string `yaml:"certFile"`
	KeyFile      string `yaml:"keyFile"`
	ClientCAFile string `yaml:"clientCAFile"`
}

// Default returns the settings of an empty file.
func Default() Config {
	return Config{
		Settings: nodeplan.DefaultSettings(), LoadBalancers: serviceplan.DefaultSettings(),
		JoinTokens: JoinTokens{Distribution: Kubeadm},
	}
}

// Keys returns the file's top-level keys.
func Keys() []string { return strictyaml.Keys(new(Config)) }

// Parse reads a file over the defaults, and names every key that it cannot read. It does not check the values:
// client.New and nodeplan.NewPlanner do. Extra may hold more keys, but a key that is in both is an error.
func Parse(file, extra []byte) (Config, error) {
	config := Default()
	root, err := strictyaml.Document(file)
	if err != nil {
		return config, err
	}
	var bad refusal.Fields
	if len(extra) > 0 {
		more, err := strictyaml.Document(extra)
		if err != nil || more.Kind != yaml.MappingNode {
			return config, errors.New("--cloud-config-extra: must be YAML keys with their values, " +
				"such as {adoptNodes: true}")
		}
		for pair := range slices.Chunk(more.Content, 2) {
			for own := range slices.Chunk(root.Content, 2) {
				if own[0].Value == pair[0].Value {
					bad.Add(apijson.Key(own[0].Value),
						"is both in the file and in --cloud-config-extra (the chart's config); keep one")
				}
			}
		}
		strictyaml.Read(&bad, "", more, &config)
	}
	strictyaml.Read(&bad, "", root, &config)
	return config, bad.Err(refusal.Invalid)
}
