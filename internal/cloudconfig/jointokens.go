package cloudconfig

import (
	"errors"
	"fmt"
	"net"
	"strconv"
)

// The distributions for which the shim can make join tokens.
const (
	Kubeadm = "kubeadm"
	K3s     = "k3s"
)

// JoinTokens says whether the shim makes a join token for each machine that is being installed.
type JoinTokens struct {
	Enabled      bool   `yaml:"enabled"`
	Distribution string `yaml:"distribution"`
	// Endpoint is where machines reach the API server, as HOST:PORT. For kubeadm, the default is in cluster-info.
	Endpoint string `yaml:"endpoint"`
}

// Check returns the first problem of the settings.
func (j JoinTokens) Check() error {
	switch {
	case j.Distribution != Kubeadm && j.Distribution != K3s:
		return fmt.Errorf("joinTokens.distribution: %q is neither kubeadm nor k3s", j.Distribution)
	case j.Endpoint == "" && j.Distribution == K3s:
		return errors.New("joinTokens.endpoint: k3s does not publish its address; give the servers' HOST:PORT")
	case j.Endpoint != "" && !isHostAndPort(j.Endpoint):
		return fmt.Errorf("joinTokens.endpoint: %q is not HOST:PORT, such as cp.example.com:6443", j.Endpoint)
	default:
		return nil
	}
}

func isHostAndPort(address string) bool {
	host, port, splitErr := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	return splitErr == nil && portErr == nil && host != "" && number != 0
}
