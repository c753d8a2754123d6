package client

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// Config says how to reach a daemon. Its keys are the same in the CLI's
// configuration file and the shim's cloud-config.
type Config struct {
	// Servers are the daemons' gRPC addresses, as host:port; the port defaults to
	// 7440. They must all serve the same inventory.
	Servers []string `json:"servers,omitempty" yaml:"servers,omitempty"`
	// CA is the PEM of the certificates that verify the daemon. With neither it
	// nor CAFile, the system's are used.
	CA string `json:"ca,omitempty" yaml:"ca,omitempty"`
	// CAFile holds the same, and is read for each new connection.
	CAFile string `json:"caFile,omitempty" yaml:"caFile,omitempty"`
	// CAHash replaces the CA where a file is hard to provide, as on a kernel
	// command line. It is "sha256:" and the hash of the CA's public key, as in kubeadm.
	CAHash string `json:"caHash,omitempty" yaml:"caHash,omitempty"`
	// ServerName is the name that the certificate must have. Empty means each server's host.
	ServerName string `json:"serverName,omitempty" yaml:"serverName,omitempty"`
	// Token is the secret to call with. With neither it nor TokenFile, none is sent.
	Token string `json:"token,omitempty" yaml:"token,omitempty"`
	// TokenFile holds the same, and is read again at most once a second.
	TokenFile string `json:"tokenFile,omitempty" yaml:"tokenFile,omitempty"`
	// Plaintext turns TLS off, for a daemon that runs with --dev.
	Plaintext bool `json:"plaintext,omitempty" yaml:"plaintext,omitempty"`
}

// Validate reports every problem with the settings, without reading their files.
func (c Config) Validate() error {
	var problems []error
	add := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	if len(c.Servers) == 0 {
		add("servers: is required; give the daemon's gRPC address, such as muster.example.com:7440")
	}
	for i, server := range c.Servers {
		if _, _, ok := splitServer(server); !ok {
			add("servers[%d]: %q is not HOST:PORT; write it like muster.example.com:7440, with no scheme", i, server)
		}
	}
	if c.CA != "" && c.CAFile != "" {
		add("ca: cannot be set together with caFile; remove one of them")
	}
	if c.CAHash != "" && (c.CA+c.CAFile != "" || !caHashPattern.MatchString(c.CAHash)) {
		add("caHash: must be sha256: and 64 hex digits, and goes without ca and caFile")
	}
	if c.Token != "" && c.TokenFile != "" {
		add("token: cannot be set together with tokenFile; remove one of them")
	}
	if c.Plaintext && c.CA+c.CAFile+c.CAHash+c.Token+c.TokenFile != "" {
		add("plaintext: is for a --dev daemon, which has no CA or token; remove it or them")
	}
	return errors.Join(problems...)
}

func splitServer(server string) (host, port string, ok bool) {
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		host, port = strings.Trim(server, "[]"), "7440"
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return host, port, err == nil && host != "" && (net.ParseIP(host) != nil || !strings.ContainsAny(host, ":/@, "))
}
