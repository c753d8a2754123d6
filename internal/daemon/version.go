package daemon

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/version"
	"github.com/muster-ccm/muster/store"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  settings.Arguments(0, 0),
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "muster %s (store format %d, %s, %s/%s)\n",
				version.String(), store.Format, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
