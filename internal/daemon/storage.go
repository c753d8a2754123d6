package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
	"github.com/muster-ccm/muster/store/etcd"
)

// storageSettings say where the store is.
type storageSettings struct {
	DataDir          string
	Etcd             []string
	EtcdPrefix       string
	EtcdCA           string
	EtcdCert         string
	EtcdKey          string
	EtcdUsername     string
	EtcdPasswordFile string
}

func etcdFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("etcd", pflag.ContinueOnError)
	flags.StringSlice("etcd", nil, "keep the inventory in the etcd cluster at these `URLs`, and not in the data directory")
	flags.String("etcd-prefix", "", "the `prefix` of its keys there (default /muster/)")
	flags.String("etcd-ca", "", "PEM `file` that verifies etcd")
	flags.String("etcd-cert", "", "PEM `file` with a client certificate for etcd")
	flags.String("etcd-key", "", "PEM `file` with its key")
	flags.String("etcd-username", "", "the `name` of a user of etcd, if it has authentication")
	flags.String("etcd-password-file", "", "`file` that holds that user's password")
	return flags
}

// storeCommand is for a command that opens the store without a daemon. It reads the same flags, variables and file
// as muster serve, so that it finds the same store.
func storeCommand(cmd *cobra.Command, run func(*cobra.Command, storageSettings, []string) error) *cobra.Command {
	flags := etcdFlags()
	cmd.Flags().AddFlagSet(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		flags.AddFlag(cmd.Flag("data-dir"))
		flags.AddFlagSet(serveFlags())
		var storage storageSettings
		if err := settings.Read(&storage, flags, settings.Given(cmd, "config")); err != nil {
			return err
		}
		return run(cmd, storage, args)
	}
	return cmd
}

func (s storageSettings) open(ctx context.Context) (dataDir, store.Store, error) {
	config, err := s.etcdConfig()
	if err != nil {
		return "", nil, err
	}
	dir, err := makeDataDir(s.DataDir)
	if err != nil {
		return "", nil, err
	}
	if len(s.Etcd) > 0 {
		st, err := etcd.Open(ctx, config)
		return dir, st, err
	}

	st, err := bolt.Open(dir.path(databaseFile))
	switch {
	case errors.Is(err, bolt.ErrLocked):
		err = fmt.Errorf("%w; stop the daemon that uses it, or give another --data-dir", err)
	case errors.Is(err, bolt.ErrDamaged):
		err = fmt.Errorf("%w; the file was left as it is: move it aside, and run muster restore", err)
	}
	return dir, st, err
}

func (s storageSettings) etcdConfig() (config etcd.Config, err error) {
	config = etcd.Config{Endpoints: s.Etcd, Prefix: s.EtcdPrefix, Username: s.EtcdUsername}
	withTLS := s.EtcdCA+s.EtcdCert+s.EtcdKey != ""
	if len(s.Etcd) == 0 && (withTLS || s.EtcdPrefix+s.EtcdUsername+s.EtcdPasswordFile != "") {
		return config, errors.New("--etcd is missing, though other --etcd flags are set; give the members' URLs")
	}
	scheme := ""
	if withTLS {
		scheme = "https"
	}
	for i, endpoint := range s.Etcd { // errors do not quote the URL, because it may hold a password
		u, err := url.Parse(endpoint)
		switch {
		case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Port() == "" || u.User != nil:
			return config, fmt.Errorf("--etcd: URL %d is not like https://HOST:2379; a user goes in --etcd-username", i+1)
		case scheme != "" && u.Scheme != scheme:
			return config, fmt.Errorf("--etcd: URL %d must start with %s://, to go with the other etcd settings", i+1, scheme)
		}
		scheme = u.Scheme
	}
	if withTLS {
		// This reads the client's certificate again for each connection.
		files := transport.TLSInfo{TrustedCAFile: s.EtcdCA, CertFile: s.EtcdCert, KeyFile: s.EtcdKey}
		config.TLS, err = files.ClientConfig()
		if err != nil {
			return config, fmt.Errorf("--etcd-ca, --etcd-cert, --etcd-key: %w", err)
		}
	}
	config.Password, err = s.etcdPassword()
	return config, err
}

func (s storageSettings) etcdPassword() (string, error) {
	if (s.EtcdUsername == "") != (s.EtcdPasswordFile == "") {
		return "", errors.New("--etcd-username and --etcd-password-file go together; give both or neither")
	}
	if s.EtcdPasswordFile == "" {
		return "", nil
	}
	data, err := os.ReadFile(s.EtcdPasswordFile)
	if err != nil {
		return "", fmt.Errorf("--etcd-password-file: %w", err)
	}
	password := strings.TrimRight(string(data), "\r\n")
	if password == "" {
		return "", fmt.Errorf("--etcd-password-file: %s is empty; put the password in it", s.EtcdPasswordFile)
	}
	return password, nil
}
