package session

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/text/bounded"
)

// clientSettings can come from flags, variables or a file.
type clientSettings struct {
	client.Config `mapstructure:",squash"`
	Ask           bool

	credential Credential
}

// A Credential says where a command's token comes from.
type Credential int

// Each counts only if there is none of those after it.
const (
	FromDataDir  Credential = iota // the local daemon's admin token, or none at all
	FromLogin                      // the session of muster login
	FromSettings                   // a flag, a variable or --config
)

// AddConnectionFlags returns the flags of all of clientSettings.
func AddConnectionFlags(cmd *cobra.Command) *pflag.FlagSet {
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
	if ask := cmd.Flags().Lookup(AskSetting); ask != nil {
		flags.AddFlag(ask)
	} else {
		flags.Bool(AskSetting, false, "")
	}
	return flags
}

// Connect returns a session without a printer. It does not wait for the daemon.
func Connect(cmd *cobra.Command, flags *pflag.FlagSet) (*Session, error) {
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
	return &Session{
		Client: c, Config: config.Config, Credential: config.credential, Ask: config.Ask,
		DaemonAddress: strings.Join(config.Servers, ", ") + source,
	}, nil
}

// SettingsFile returns the local daemon's client.yaml only if no server is named. Otherwise that daemon's admin
// token could be sent to another daemon.
func SettingsFile(cmd *cobra.Command) (string, error) {
	file := settings.Given(cmd, "config")
	if file == "" && settings.Given(cmd, "servers") == "" {
		dir := settings.Given(cmd, "data-dir")
		file, err := settings.FindClientFile(dir)
		if dir == "" && errors.Is(err, fs.ErrPermission) && HasLogin() { // a person on the daemon's machine
			return "", nil
		}
		return file, err
	}
	return file, nil
}

func connectionSettings(cmd *cobra.Command, flags *pflag.FlagSet) (config clientSettings, source string, err error) {
	file, err := SettingsFile(cmd)
	if err != nil {
		return config, "", err
	}
	askVariable := settings.EnvName(AskSetting)
	ask := cmp.Or(os.Getenv(askVariable), "false")
	if _, err := strconv.ParseBool(ask); err != nil { // the reader of settings would give a less clear error
		return config, "", fmt.Errorf("%s: %s is not valid; use true or false", askVariable, refusal.Quote(ask))
	}
	if err := settings.Read(&config, flags, file, cloudconfig.Keys()...); err != nil {
		return config, "", err
	}
	settings.KeepOneForm(&config.Config, flags)

	isTokenInConfig := settings.Given(cmd, "config") != "" && config.Token+config.TokenFile != ""
	if isTokenInConfig || settings.Precedence(flags, "token")+settings.Precedence(flags, "token-file") > 0 {
		config.credential = FromSettings
	} else if !config.Plaintext {
		if err := config.useLogin(); err != nil {
			return config, "", err
		}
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

// AskSetting makes a command ask before it changes any machine.
const AskSetting = "ask"

// HostOf returns a server's address without its port, if it has one.
func HostOf(server string) string {
	host, _, err := net.SplitHostPort(server)
	if err != nil {
		return strings.Trim(server, "[]")
	}
	return host
}
