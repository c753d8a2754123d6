// Package ca has the commands that list and rotate the daemon's own CA.
package ca

import (
	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
)

// Command returns muster ca.
func Command() *cobra.Command {
	group := session.Group("ca", "List and rotate the daemon's own CA",
		listCommand(), addCommand(), promoteCommand(), dropCommand())
	group.Long = `List and rotate the daemon's own CA.

A rotation has four steps. From the first to the last, clients may trust either CA.

  1. muster ca add
  2. muster ca list -o pem > new-ca.crt, and give that file or its hash to every client
  3. muster ca promote
  4. muster ca drop`
	return group
}
