package cli

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/text/bounded"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	formatSecret      format = "secret"
	formatCloudConfig format = "cloud-config"
)

func tokenCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create [NAME] --role ROLE",
		Short: "Create a token, and print its secret, which is shown only once",
		Long: `Create a token, and print its secret, which is shown only once.

-o cloud-config prints a whole file with the daemon's address, its CA and the
secret. It suits both muster-ccm's --cloud-config and muster's --config.`,
		Example: `  muster token create netbox-sync --role editor --ttl 2160h > netbox.token
  muster token create --role ccm --cluster prod -o cloud-config > cloud-config.yaml`,
		Args: settings.Arguments(0, 1),
	}
	flags, in := cmd.Flags(), new(musterv1.Token)
	flags.StringVar(&in.Role, "role", "", strings.Join(token.Roles, ", "))
	flags.StringVar(&in.Cluster, "cluster", "", "confine the token to this cluster")
	flags.StringVar(&in.Region, "region", "", "for enroll: the region of its machines")
	flags.StringVar(&in.Zone, "zone", "", "for enroll: their zone")
	flags.BoolVar(&in.AutoApprove, "auto-approve", false, "for enroll: make new machines active at once")
	flags.StringVar(&in.Instance, "instance", "", "for boot: the one machine whose data it may read")
	ttl := flags.Duration("ttl", 0, "how long the token works, such as 720h (default: for ever)")
	advertise := flags.StringSlice("advertise", nil,
		"the daemons' `addresses` for the cloud-config (default: those in use, or the daemon's guess)")
	addOutputFlag(flags, formatSecret, formatCloudConfig, formatJSON, formatYAML)

	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		in.Name = strings.Join(args, "")
		if flags.Changed("ttl") {
			in.Ttl = durationpb.New(*ttl)
		}
		for _, limit := range []string{"cluster", "instance"} {
			if flags.Changed(limit) && cmd.Flag(limit).Value.String() == "" {
				return fmt.Errorf("--%s is empty; name one, or leave it out for a token without that limit", limit)
			}
		}
		// This can fail, so it comes before the token is made: the secret cannot be fetched again.
		file, err := shareableConfig(s.config, *advertise)
		if err != nil {
			return err
		}
		var daemon peer.Peer
		t, err := s.CreateToken(ctx, &musterv1.CreateTokenRequest{Token: in}, grpc.Peer(&daemon))
		if err != nil {
			return err
		}
		fmt.Fprintf(s.notes, "token/%s created\n", t.Name)
		hash, hashErr := client.HashCA([]byte(file.CA))
		if hashErr == nil && t.Role == token.Enroll && hasOwnCertificate(daemon) {
			fmt.Fprintf(s.notes, "On a machine, with the secret in MUSTER_TOKEN: muster enroll --servers %s --ca-hash %s\n",
				t.Server, hash)
		}
		if t.Role == token.CCM && t.Cluster == "" {
			fmt.Fprintln(s.notes, "warning: without --cluster this token can watch every cluster's records, "+
				"and its shim serves only those that have no cluster")
		}

		switch s.format {
		case formatSecret:
			_, err = fmt.Fprintln(s.out, t.Secret)
		case formatCloudConfig:
			if len(*advertise) == 0 && !slices.ContainsFunc(file.Servers, isRemote) {
				file.Servers = []string{t.Server}
				fmt.Fprintf(s.notes, "The file says that the daemon is at %s. If that is wrong, edit servers.\n", t.Server)
			}
			err = s.printCloudConfig(file, t)
		default:
			err = s.printMessage(t)
		}
		if err != nil {
			return fmt.Errorf("%w; the secret is lost, so run: muster token revoke %s", err, t.Name)
		}
		return nil
	})
}

// hasOwnCertificate reports whether the CLI's CA is the daemon's own, which is the only one that --ca-hash can name.
func hasOwnCertificate(daemon peer.Peer) bool {
	info, ok := daemon.AuthInfo.(credentials.TLSInfo)
	return ok && info.State.PeerCertificates[0].VerifyHostname(client.OwnName) == nil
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
	host, _, err := net.SplitHostPort(server)
	if err != nil {
		host = strings.Trim(server, "[]")
	}
	return host != "localhost" && !net.ParseIP(host).IsLoopback()
}

func (p printer) printCloudConfig(connection client.Config, t *musterv1.Token) error {
	if !connection.Plaintext {
		connection.Token = t.Secret
	}
	encoder := yaml.NewEncoder(p.exact)
	encoder.SetIndent(2)
	return encoder.Encode(struct {
		Cluster    string        `yaml:"cluster,omitempty"`
		Connection client.Config `yaml:",inline"`
	}{t.Cluster, connection})
}
