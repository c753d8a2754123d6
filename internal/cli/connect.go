package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/text/bounded"
)

// A session is one command's connection to the daemon, and its output.
type session struct {
	*client.Client
	printer
	config client.Config
	where  string // the servers, and how they were chosen
}

// clientCommand completes a command that talks to a daemon.
func clientCommand(cmd *cobra.Command, run func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	flags := pflag.NewFlagSet("connection", pflag.ContinueOnError)
	flags.StringSlice("servers", nil, "the daemons' gRPC `addresses` (default: the daemon on this machine)")
	flags.String("ca", "", "`PEM` that verifies the daemon")
	flags.String("ca-file", "", "`file` that verifies the daemon, such as its ca.crt")
	flags.String("ca-hash", "", "`sha256:HEX` of the daemon's CA, instead of its file")
	flags.String("server-name", "", "the `name` in the daemon's certificate (default: each server's host)")
	flags.String("token", "", "`secret` to call with; other users can see it, so prefer MUSTER_TOKEN or a file")
	flags.String("token-file", "", "`file` that holds the secret")
	flags.Bool("plaintext", false, "use no TLS, for a --dev daemon")

	cmd.Flags().SortFlags = false
	if cmd.Flags().Lookup("output") == nil {
		addOutputFlag(cmd.Flags(), formatTable, formatWide, formatJSON, formatYAML)
	}
	cmd.Flags().AddFlagSet(flags)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, source, err := connectionSettings(cmd, flags)
		if err != nil {
			return err
		}
		c, err := client.New(config)
		if missing, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) && filepath.Base(missing.Path) == settings.AdminTokenFile {
			return fmt.Errorf("%w; %s", err, settings.NoAdminTokenAdvice)
		} else if err != nil {
			return err
		}
		defer c.Close()
		s := &session{
			Client:  c,
			config:  config,
			printer: newPrinter(cmd, format(cmd.Flag("output").Value.String())),
			where:   strings.Join(config.Servers, ", ") + source,
		}
		return s.describeError(run(cmd.Context(), s, args))
	}
	return cmd
}

// connectionSettings falls back on the local daemon's file only if no server is
// named, so that its admin token is never sent to another.
func connectionSettings(cmd *cobra.Command, flags *pflag.FlagSet) (config client.Config, source string, err error) {
	file := settings.Given(cmd, "config")
	if file == "" && settings.Given(cmd, "servers") == "" {
		if file, err = settings.FindClientFile(settings.Given(cmd, "data-dir")); err != nil {
			return config, "", err
		}
	}
	if err := settings.Read(&config, flags, file, cloudconfig.Keys()...); err != nil {
		return config, "", err
	}

	// A value and its file are one setting, in which a flag or variable wins.
	for _, pair := range []struct {
		flag        string
		value, file *string
	}{{"ca", &config.CA, &config.CAFile}, {"token", &config.Token, &config.TokenFile}} {
		switch value, file := rank(cmd, pair.flag), rank(cmd, pair.flag+"-file"); {
		case value > file:
			*pair.file = ""
		case file > value:
			*pair.value = ""
		}
	}

	if rank(cmd, "ca-hash") > max(rank(cmd, "ca"), rank(cmd, "ca-file")) {
		config.CA, config.CAFile = "", ""
	}

	if file != "" {
		source = " (settings from " + file + ")"
	} else if len(config.Servers) == 0 {
		config.Servers = []string{"127.0.0.1:7440"}
		config.Plaintext = config.Plaintext || config.CA+config.CAFile+config.CAHash+config.Token+config.TokenFile == ""
	}
	return config, source, errors.Join(checkSize(config.CAFile), checkSize(config.TokenFile))
}

// checkSize is for a file that the client reads by itself, and whose other faults it reports.
func checkSize(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		err = bounded.Settings.Check(info.Size())
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// rank orders the places that a setting can come from.
func rank(cmd *cobra.Command, flag string) int {
	switch {
	case cmd.Flag(flag).Changed:
		return 2
	case os.Getenv(settings.EnvName(flag)) != "":
		return 1
	default:
		return 0
	}
}

// explain turns a gRPC status into words for a terminal.
func (s *session) describeError(err error) error {
	call, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err)
	if !ok {
		return err
	}
	switch st := call.GRPCStatus(); {
	case st.Code() != codes.Unavailable:
		return errors.New(st.Message())
	case strings.Contains(st.Message(), "does not look like a TLS handshake"):
		return fmt.Errorf("the daemon at %s has no TLS; if it runs with --dev, add --plaintext", s.where)
	case strings.Contains(st.Message(), "x509: "):
		_, cause, _ := strings.Cut(st.Message(), "x509: ")
		return fmt.Errorf("cannot verify the daemon at %s: %s; give its ca.crt as --ca-file, and --server-name %s if you reach it by a name that it does not know",
			s.where, strings.TrimSuffix(cause, `"`), client.OwnName)
	case s.config.Plaintext && strings.Contains(st.Message(), "server preface") && !strings.Contains(st.Message(), "HTTP/1.1"):
		return fmt.Errorf("the daemon at %s seems to use TLS; give its --data-dir, or --ca-file and --token-file", s.where)
	case strings.Contains(st.Message(), "health check"):
		return fmt.Errorf("the daemon at %s is not ready, or that is not its gRPC port; see its log", s.where)
	case strings.Contains(st.Message(), "HTTP/1.1"):
		return fmt.Errorf("%s does not speak gRPC; give the daemon's gRPC port, which is usually 7440", s.where)
	case strings.Contains(st.Message(), "connection refused"):
		return fmt.Errorf("no daemon answers at %s; start one with muster serve, or give --servers", s.where)
	default:
		return fmt.Errorf("the daemon at %s is unavailable: %s", s.where, st.Message())
	}
}
