// Package console has the command that signs a person in to the web console.
package console

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster console.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Print a link that signs you in to the web console",
		Long: `The link works once, within two minutes. The browser gets your name and
your grants, for twelve hours at most.`,
		Example: "  muster console\n  muster console --url https://muster.example.com",
	}
	base := cmd.Flags().String("url", "", "the `address` at which your browser reaches the daemon (default: its publicURL, or the first server's host)")

	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		if given, err := url.Parse(*base); *base != "" && (err != nil || given.Host == "") {
			return fmt.Errorf("--url: %q is not valid; write it like https://muster.example.com:7441", *base)
		}
		if err := s.MakePrivate(); err != nil {
			return err
		}
		link, err := s.CreateSignInLink(ctx, new(musterv1.CreateSignInLinkRequest))
		if err != nil {
			return err
		}
		host := session.HostOf(s.Config.Servers[0])
		own := link.Scheme + "://" + net.JoinHostPort(host, fmt.Sprint(link.Port))
		return s.PrintResult(link, strings.TrimSuffix(cmp.Or(*base, link.PublicUrl, own), "/")+link.Path)
	})
}
