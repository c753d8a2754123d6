package terraform

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/terraform/mapping"
)

// connectionFlags has the CLI's flags of the connection, so that its reader of variables and files serves here too.
func connectionFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("connection", pflag.ContinueOnError)
	flags.StringSlice("servers", nil, "The daemons' gRPC addresses, as HOST:PORT.")
	flags.String("ca", "", "The PEM that verifies the daemon.")
	flags.String("ca-file", "", "A `file` that verifies the daemon, such as its ca.crt.")
	flags.String("ca-hash", "", "The hash of the daemon's CA, as sha256:HEX.")
	flags.String("server-name", "", "The name in the daemon's certificate. The default is each server's host.")
	flags.String("token", "", "The secret to call with.")
	flags.String("token-file", "", "A `file` that holds the secret.")
	flags.Bool("plaintext", false, "Use no TLS, for a --dev daemon.")
	return flags
}

func attributeOf(flag string) string { return strings.ReplaceAll(flag, "-", "_") }

func connectionSchema() map[string]schema.Attribute {
	all := map[string]schema.Attribute{
		"config": schema.StringAttribute{Optional: true, Description: "A file of settings, as for the CLI's --config."},
	}
	connectionFlags().VisitAll(func(f *pflag.Flag) {
		_, text := pflag.UnquoteUsage(f)
		switch name := attributeOf(f.Name); f.Value.Type() {
		case "stringSlice":
			all[name] = schema.ListAttribute{Optional: true, Description: text, ElementType: types.StringType}
		case "bool":
			all[name] = schema.BoolAttribute{Optional: true, Description: text}
		default:
			all[name] = schema.StringAttribute{Optional: true, Description: text, Sensitive: name == "token"}
		}
	})
	return all
}

// connectionSettings reads the provider's block, the variables and the file.
func connectionSettings(given mapping.Values) (config client.Config, err error) {
	flags := connectionFlags()
	flags.VisitAll(func(f *pflag.Flag) {
		switch value := given[attributeOf(f.Name)].(type) {
		case string, bool:
			err = cmp.Or(err, flags.Set(f.Name, fmt.Sprint(value)))
		case []any:
			err = cmp.Or(err, flags.Set(f.Name, strings.Join(texts(value), ",")))
		}
	})
	if err != nil {
		return config, err
	}

	file := cmp.Or(mapping.Text(given, "config"), os.Getenv(settings.EnvName("config")))
	dataDir := os.Getenv(settings.EnvName("data-dir"))
	// The local daemon's admin token must not go to another daemon.
	if file == "" && dataDir != "" && settings.Precedence(flags, "servers") == 0 {
		file = filepath.Join(dataDir, settings.ClientFile)
	}
	err = settings.Read(&config, flags, file, "ask", "cluster")
	settings.KeepOneForm(&config, flags)
	return config, err
}
