package cli

import (
	"cmp"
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
	// daemonAddress names the servers, and the file that gave them, for error messages.
	daemonAddress string

	// changeID and reason go with each of the command's writes.
	changeID, reason string
	// ask is the setting of that name.
	ask bool
	// closingNotes are printed when the command ends, so that they do not scroll away.
	closingNotes []string
	// daemonIsOld is nil until the daemon has been asked.
	daemonIsOld *bool
}

// clientSettings can come from flags, variables or a file.
type clientSettings struct {
	client.Config `mapstructure:",squash"`
	Ask           bool
}

// clientCommand gives a command the connection's flags and -o, and connects to the daemon before it calls run.
// All that run writes is one change. A command that has --dry-run is one that writes, so it also gets --reason.
func clientCommand(cmd *cobra.Command, run func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	if cmd.Flags().Lookup("dry-run") != nil {
		addReasonFlag(cmd.Flags())
	}
	if cmd.Flags().Lookup("output") == nil {
		addOutputFlag(cmd.Flags(), formatTable, formatWide, formatJSON, formatYAML)
	}
	flags := addConnectionFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := connect(cmd, flags)
		if err != nil {
			return err
		}
		defer s.Close()
		s.printer = newPrinter(cmd, format(cmd.Flag("output").Value.String()))
		return s.finish(s.runAsOneChange(cmd, func(ctx context.Context) error { return run(ctx, s, args) }))
	}
	return cmd
}

// addConnectionFlags returns the flags of all of clientSettings.
func addConnectionFlags(cmd *cobra.Command) *pflag.FlagSet {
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
	cmd.Flags().AddFlagSet(flags)

	// One file serves every command, so those that have no --ask accept its key too.
	if ask := cmd.Flags().Lookup(askSetting); ask != nil {
		flags.AddFlag(ask)
	} else {
		flags.Bool(askSetting, false, "")
	}
	return flags
}

// connect returns a session without a printer. It does not wait for the daemon.
func connect(cmd *cobra.Command, flags *pflag.FlagSet) (*session, error) {
	config, source, err := connectionSettings(cmd, flags)
	if err != nil {
		return nil, err
	}
	c, err := client.New(config.Config)
	missing, _ := errors.AsType[*fs.PathError](err)
	if errors.Is(err, fs.ErrNotExist) && missing != nil && filepath.Base(missing.Path) == settings.AdminTokenFile {
		return nil, fmt.Errorf("%w; %s", err, settings.NoAdminTokenAdvice)
	}
	if err != nil {
		return nil, err
	}
	return &session{
		Client: c, config: config.Config, ask: config.Ask, daemonAddress: strings.Join(config.Servers, ", ") + source,
	}, nil
}

// settingsFile returns the local daemon's client.yaml only if no server is named. Otherwise that daemon's admin
// token could be sent to another daemon.
func settingsFile(cmd *cobra.Command) (string, error) {
	file := settings.Given(cmd, "config")
	if file == "" && settings.Given(cmd, "servers") == "" {
		return settings.FindClientFile(settings.Given(cmd, "data-dir"))
	}
	return file, nil
}

func connectionSettings(cmd *cobra.Command, flags *pflag.FlagSet) (config clientSettings, source string, err error) {
	file, err := settingsFile(cmd)
	if err != nil {
		return config, "", err
	}
	if err := checkAskVariable(); err != nil {
		return config, "", err
	}
	if err := settings.Read(&config, flags, file, cloudconfig.Keys()...); err != nil {
		return config, "", err
	}

	// --ca and --ca-file are two forms of one setting, as are --token and --token-file. The higher precedence wins.
	keepOne := func(flag string, value, file *string) {
		switch cmp.Compare(precedence(cmd, flag), precedence(cmd, flag+"-file")) {
		case +1:
			*file = ""
		case -1:
			*value = ""
		}
	}
	keepOne("ca", &config.CA, &config.CAFile)
	keepOne("token", &config.Token, &config.TokenFile)
	if precedence(cmd, "ca-hash") > max(precedence(cmd, "ca"), precedence(cmd, "ca-file")) {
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

// checkSize refuses a file that is too large. The client reads the file itself, and reports any other problem.
func checkSize(path string) error {
	info, _ := os.Stat(path)
	if info == nil || info.IsDir() {
		return nil
	}
	if err := bounded.Settings.Check(info.Size()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// precedence is 2 for a setting that a flag gives, 1 for a variable, and otherwise 0.
func precedence(cmd *cobra.Command, flag string) int {
	switch {
	case cmd.Flag(flag).Changed:
		return 2
	case os.Getenv(settings.EnvName(flag)) != "":
		return 1
	default:
		return 0
	}
}

// describeError turns a gRPC status into a message that says what to do. It returns other errors as they are.
func (s *session) describeError(err error) error {
	call, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err)
	if !ok {
		return err
	}
	switch message := call.GRPCStatus().Message(); {
	case call.GRPCStatus().Code() == codes.Unimplemented && strings.HasPrefix(message, "unknown "): // service or method
		return s.tooOldError()
	case call.GRPCStatus().Code() != codes.Unavailable:
		return errors.New(message)
	case strings.Contains(message, "does not look like a TLS handshake"):
		return fmt.Errorf("the daemon at %s has no TLS; if it runs with --dev, add --plaintext", s.daemonAddress)
	case strings.Contains(message, "x509: "):
		_, cause, _ := strings.Cut(message, "x509: ")
		return fmt.Errorf("cannot verify the daemon at %s: %s; give its ca.crt as --ca-file, "+
			"and --server-name %s if you reach it by a name that it does not know",
			s.daemonAddress, strings.TrimSuffix(cause, `"`), client.OwnName)
	case s.config.Plaintext && strings.Contains(message, "server preface") && !strings.Contains(message, "HTTP/1.1"):
		return fmt.Errorf("the daemon at %s seems to use TLS; give its --data-dir, or --ca-file and --token-file",
			s.daemonAddress)
	case strings.Contains(message, "health check"):
		return fmt.Errorf("the daemon at %s is not ready, or that is not its gRPC port; see its log", s.daemonAddress)
	case strings.Contains(message, "HTTP/1.1"):
		return fmt.Errorf("%s does not speak gRPC; give the daemon's gRPC port, which is usually 7440", s.daemonAddress)
	case strings.Contains(message, "connection refused"):
		return fmt.Errorf("no daemon answers at %s; start one with muster serve, or give --servers", s.daemonAddress)
	default:
		return fmt.Errorf("the daemon at %s is unavailable: %s", s.daemonAddress, message)
	}
}
