package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/grpclog"

	"github.com/muster-ccm/muster/internal/version"
	"github.com/muster-ccm/muster/server"
)

// shutdownGrace is how long requests get to finish. It is within the 30 s that a pod gets.
const shutdownGrace = 15 * time.Second

type serveSettings struct {
	DataDir    string
	GRPCListen string
	HTTPListen string
	Dev        bool
	LogLevel   string
	LogFormat  string
}

func serveCommand() *cobra.Command {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.String("grpc-listen", ":7440", "`address` for gRPC")
	flags.String("http-listen", ":7441", "`address` for REST, health and metrics")
	flags.Bool("dev", false, "serve without TLS or tokens, on loopback only")
	flags.String("log-level", "info", "debug, info, warn or error; debug logs reads too")
	flags.String("log-format", "text", "text or json")

	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the inventory daemon",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var settings serveSettings
			flags.AddFlag(cmd.Flag("data-dir"))
			if err := readSettings(&settings, flags, given(cmd, "config")); err != nil {
				return err
			}
			log, err := newLogger(cmd.ErrOrStderr(), settings.LogFormat, settings.LogLevel)
			if err != nil {
				return err
			}
			// gRPC and its gateway would print clients' failures to stderr, in a format of their own.
			grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, slog.NewLogLogger(log.Handler(), slog.LevelDebug).Writer()))
			return serve(cmd.Context(), settings, log)
		},
	}
	cmd.Flags().AddFlagSet(flags)
	return cmd
}

func serve(ctx context.Context, settings serveSettings, log *slog.Logger) error {
	dir, err := makeDataDir(settings.DataDir)
	if err != nil {
		return err
	}
	st, err := dir.openStore()
	if err != nil {
		return err
	}
	defer st.Close()

	daemon, err := server.Start(ctx, server.Config{
		Store: st, GRPCListen: settings.GRPCListen, HTTPListen: settings.HTTPListen, Dev: settings.Dev, Log: log,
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

	if err := dir.writeClientConfig(daemon.GRPCAddr()); err != nil {
		log.Warn("the CLI on this machine will need connection flags", "error", err)
	}
	log.Info("serving", "grpc", daemon.GRPCAddr().String(), "http", daemon.HTTPAddr().String(),
		"dataDir", dir, "dev", settings.Dev, "version", version.String())

	select {
	case <-ctx.Done():
		return nil
	case err := <-daemon.Failed():
		return err
	}
}

func newLogger(w io.Writer, format, level string) (*slog.Logger, error) {
	var threshold slog.Level
	if threshold.UnmarshalText([]byte(level)) != nil {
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
