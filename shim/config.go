package shim

import (
	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/client"
)

type config struct {
	client.Config
	Cluster string `json:"cluster"`
}

func parseConfig(data []byte) (c config, err error) {
	err = yaml.UnmarshalStrict(data, &c)
	return c, err
}
