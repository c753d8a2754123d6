package token

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/bounded"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	formatSecret      output.Format = "secret"
	formatCloudConfig output.Format = "cloud-config"
)

// A secretOutput prints a token's new secret, alone or in a cloud-config.
type secretOutput struct {
	advertise    []string
	trustTLSCert bool

	// prepare sets these.
	connection client.Config
	trust      trust
}

func addSecretOutputFlags(flags *pflag.FlagSet) *secretOutput {
	o := new(secretOutput)
	flags.StringSliceVar(&o.advertise, "advertise", nil,
		"the daemons' `addresses` for the cloud-config (default: those in use, or the daemon's guess)")
	flags.BoolVar(&o.trustTLSCert, "trust-tls-cert", false,
		"make the cloud-config trust the daemon's --tls-cert, and not the daemon's own CA")
	output.AddFlag(flags, formatSecret, formatCloudConfig, output.JSON, output.YAML)
	return o
}

// prepare does everything that can fail. Call it before the secret is made, because a secret cannot be fetched again.
func (o *secretOutput) prepare(ctx context.Context, s *session.Session) (err error) {
	if o.trustTLSCert && s.Format != formatCloudConfig {
		return errors.New("--trust-tls-cert changes only a cloud-config; add -o cloud-config")
	}
	if err := s.MakePrivate(); err != nil {
		return err
	}
	o.connection, err = shareableConfig(s.Config, o.advertise)
	if err != nil {
		return err
	}
	if o.trustTLSCert {
		o.trust, err = trustTLSCert(ctx, s)
	} else {
		o.trust, err = trustAsThisClient(ctx, s, o.connection)
	}
	return err
}

func (o *secretOutput) print(s *session.Session, t *musterv1.Token) error {
	if t.Role == auth.Enroll && o.trust.ownCAHash != "" {
		fmt.Fprintf(s.Notes, "On a machine, with the secret in MUSTER_TOKEN: muster enroll --servers %s --ca-hash %s\n",
			cmp.Or(strings.Join(o.advertise, ","), t.Server), o.trust.ownCAHash)
	}
	switch s.Format {
	case formatSecret:
		_, err := fmt.Fprintln(s.Out, t.Secret)
		return err
	case formatCloudConfig:
		return o.printCloudConfig(s, t)
	default:
		return s.PrintMessage(t)
	}
}

func (o *secretOutput) printCloudConfig(s *session.Session, t *musterv1.Token) error {
	connection := o.connection
	if len(o.advertise) == 0 && !slices.ContainsFunc(connection.Servers, isRemote) {
		connection.Servers = []string{t.Server}
		fmt.Fprintf(s.Notes, "The file says that the daemon is at %s. If that is wrong, edit servers.\n", t.Server)
	}
	o.trust.applyTo(&connection)
	if !connection.Plaintext {
		connection.Token = t.Secret
	}
	encoder := yaml.NewEncoder(s.Exact)
	encoder.SetIndent(2)
	return encoder.Encode(struct {
		Cluster    string        `yaml:"cluster,omitempty"`
		Connection client.Config `yaml:",inline"`
	}{t.Cluster, connection})
}

// shareableConfig returns the CLI's own connection settings for use on another machine:
// without its token, and with the CA in place of its file.
func shareableConfig(config client.Config, servers []string) (client.Config, error) {
	if len(servers) > 0 {
		config.Servers = servers
	}
	if config.CAFile != "" {
		ca, err := bounded.Settings.ReadFile(config.CAFile)
		if err != nil {
			return config, err
		}
		config.CA = string(ca)
	}
	config.CAFile, config.Token, config.TokenFile = "", "", ""
	return config, config.Validate()
}

func isRemote(server string) bool {
	host := session.HostOf(server)
	return host != "localhost" && !net.ParseIP(host).IsLoopback()
}
