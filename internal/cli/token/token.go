// Package token has the commands for tokens.
package token

import (
	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
)

func Command() *cobra.Command {
	return session.Group("token", "Create, list, rotate and revoke tokens",
		createCommand(), listCommand(), rotateCommand(), revokeCommand())
}
