package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/grpclog"
	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/importer"
	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/duration"
	"github.com/muster-ccm/muster/internal/version"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server"
)

// shutdownGrace is how long requests get to finish. It is within the 30 s that a pod gets.
const shutdownGrace = 15 * time.Second

type serveSettings struct {
	Storage          storageSettings `mapstructure:",squash"`
	BootListen       string
	BootTLSCert      string
	BootTLSKey       string
	TLSCert          string
	TLSKey           string
	TLSSAN           []string
	TrustedProxies   []string
	GRPCListen       string
	HTTPListen       string
	BMCCredentials   string
	OIDC             string
	SeedTokens       string
	SeedInventory    string
	HistoryRetention string
	Console          bool
	Dev              bool
	LogLevel         string
	LogFormat        string
}

func serveFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.String("grpc-listen", ":7440", "`address` for gRPC")
	flags.String("http-listen", ":7441", "`address` for REST, health and metrics")
	flags.String("tls-cert", "",
		"PEM `file` with a certificate to serve, reloaded when it changes (default: the daemon makes its own)")
	flags.String("tls-key", "", "PEM `file` with its key")
	flags.StringSlice("tls-san", nil, "more `names` or IPs for the daemon's own certificate")
	flags.StringSlice("trusted-proxies", nil, "`CIDRs` of the proxies whose X-Forwarded-For gives a client's address (default: none)")
	flags.String("boot-listen", "", "`address` for boot data, such as :7442 (default: none)")
	flags.String("boot-tls-cert", "", "PEM `file` with a certificate for boot data (default: plain HTTP)")
	flags.String("boot-tls-key", "", "PEM `file` with its key")
	flags.String("bmc-credentials", "", "YAML `file` of the credentials with which to ask BMCs, reloaded when it changes")
	flags.String("oidc", "", "YAML `file` of the OpenID providers of people and pipelines, reloaded when it changes")
	flags.String("seed-tokens", "", "YAML `file` of first tokens, each with a name, role and secret")
	flags.String("seed-inventory", "", "`file` of first machines, in any format that import reads")
	flags.String("history-retention", "400d", "the `duration` for which a change stays in the log")
	flags.Bool("console", true, "serve the web console at /ui/ on the HTTP port")
	flags.Bool("dev", false, "serve without TLS or tokens, on loopback only")
	flags.String("log-level", "info", "debug, info, warn or error; debug logs reads too")
	flags.String("log-format", "text", "text or json")
	return flags
}

func serveCommand() *cobra.Command {
	flags := serveFlags()
	flags.AddFlagSet(etcdFlags())
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the inventory daemon",
		Long: `Run the inventory daemon.

The first start makes a CA and an admin token, and writes ca.crt, admin.token and
client.yaml into the data directory, where the other commands find them.`,
		Args: settings.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flag("sample").Value.String() == "true" {
				if cmd.Flags().NFlag() > 1 {
					return errors.New("--sample chooses its own ports and a temporary directory; leave the other flags out")
				}
				return serveSample(cmd.Context(), cmd.OutOrStdout())
			}
			var options serveSettings
			flags.AddFlag(cmd.Flag("data-dir"))
			if err := settings.Read(&options, flags, settings.Given(cmd, "config")); err != nil {
				return err
			}
			log, err := newLogger(cmd.ErrOrStderr(), options.LogFormat, options.LogLevel)
			if err != nil {
				return err
			}
			// gRPC and its gateway would print clients' failures to stderr, in a format of their own.
			debugLog := slog.NewLogLogger(log.Handler(), slog.LevelDebug).Writer()
			grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, debugLog))
			return serve(cmd.Context(), options, log)
		},
	}
	cmd.Flags().AddFlagSet(flags)
	cmd.Flags().Bool("sample", false, "show the console with 400 made-up machines, on loopback, and keep nothing")
	return cmd
}

func serve(ctx context.Context, options serveSettings, log *slog.Logger) error {
	tokens, err := readSeedTokens(options.SeedTokens)
	if err != nil {
		return fmt.Errorf("--seed-tokens: %w", err)
	}
	retention, err := duration.Parse(options.HistoryRetention)
	if err != nil || retention < time.Hour { // whoever writes 13m means months
		return fmt.Errorf("--history-retention: %q is not valid; use 1h or more, such as 90d", options.HistoryRetention)
	}
	var proxies []netip.Prefix
	for _, text := range options.TrustedProxies {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return fmt.Errorf("--trusted-proxies: %q is not valid; use a CIDR, such as 192.0.2.0/24 or 192.0.2.7/32", text)
		}
		proxies = append(proxies, prefix)
	}
	loaded := limitMemory(log)
	dir, st, err := options.Storage.open(ctx)
	if err != nil {
		return err
	}
	defer st.Close()
	if len(options.Storage.Etcd) > 0 && dir.has(databaseFile) {
		log.Warn("with --etcd this file is not used; to move its records, use muster backup and muster restore",
			"file", dir.path(databaseFile))
	}

	if len(options.Storage.Etcd) > 0 && options.Dev {
		log.Warn("--dev asks for no token, so every user of this machine can change the inventory of all replicas")
	}

	daemon, err := server.Start(ctx, server.Config{
		Store: st, GRPCListen: options.GRPCListen, HTTPListen: options.HTTPListen, Dev: options.Dev, Log: log,
		TLSCert: options.TLSCert, TLSKey: options.TLSKey, TLSSANs: options.TLSSAN, DisableConsole: !options.Console,
		OIDC: options.OIDC, TrustedProxies: proxies,
		BootListen: options.BootListen, BootTLSCert: options.BootTLSCert, BootTLSKey: options.BootTLSKey,
		BMCCredentials: options.BMCCredentials, SeedTokens: tokens, LastAdminToken: dir.adminToken(), HistoryRetention: retention,
		SeedInventory: func(ctx context.Context) ([]*musterv1.ImportRow, error) {
			return readSeedInventory(ctx, options.SeedInventory, log)
		},
		BeforeMigration: dir.saveBackup,
		Announce:        func(local client.Config) error { return dir.writeClientFiles(local, log) },
		CAChanged:       dir.saveCA,
		AdminRotated:    func(secret string, replaces func(string) bool) { dir.followRotation(secret, replaces, log) },
	})
	if err != nil {
		return err
	}
	defer func() {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		daemon.Shutdown(grace)
		log.Info("stopped")
	}()

	loaded()
	log.Info("serving", "grpc", daemon.GRPCAddr().String(), "http", daemon.HTTPAddr().String(),
		"boot", fmt.Sprint(daemon.BootAddr()), "dataDir", dir, "dev", options.Dev, "version", version.String())

	select {
	case <-ctx.Done():
		return nil
	case err := <-daemon.Failed():
		return err
	}
}

func newLogger(w io.Writer, format, level string) (*slog.Logger, error) {
	var threshold slog.Level
	if err := threshold.UnmarshalText([]byte(level)); err != nil {
		return nil, fmt.Errorf("--log-level: %q is not one of debug, info, warn, error", level)
	}
	options := &slog.HandlerOptions{Level: threshold}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	default:
		return nil, fmt.Errorf("--log-format: %q is neither text nor json", format)
	}
}

// seedTokensLimit has room for the 10,000 tokens that a daemon holds at most.
var seedTokensLimit = bounded.Limit{Bytes: 4 << 20, Advice: "check that it is the right file"}

func readSeedTokens(path string) ([]*musterv1.Token, error) {
	if path == "" {
		return nil, nil
	}
	data, err := seedTokensLimit.ReadFile(path)
	if err == nil {
		data, err = yaml.YAMLToJSONStrict(data)
	}
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(data, []byte("{")) {
		return nil, errors.New("must be like {tokens: [{name: ccm, role: ccm, secret: muster_…}]}")
	}
	file := new(musterv1.ListTokensResponse)
	err = apijson.Unmarshal(data, file)
	return file.Tokens, err
}

func readSeedInventory(ctx context.Context, path string, log *slog.Logger) ([]*musterv1.ImportRow, error) {
	if path == "" {
		return nil, nil
	}
	data, err := importer.FileLimit.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := importer.Read(ctx, data, importer.Options{Path: path})
	if err != nil {
		return nil, err
	}
	log.Info("read the seed", "file", path, "as", file.Report)
	return file.Rows, nil
}
