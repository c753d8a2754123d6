package profile

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "render MACHINE [user-data|meta-data|vendor-data|network-config|ipxe]",
		Short:   "Print a file as a machine would get it",
		Example: "  muster profile render r12-n07\n  muster profile render r12-n07 network-config",
	}
	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		in, err := selection.Identify(ctx, s, args[0])
		if err != nil {
			return err
		}
		file, err := s.RenderBootFile(ctx, &musterv1.RenderBootFileRequest{Ref: in.Id, File: strings.Join(args[1:], "")})
		if err != nil {
			return err
		}
		if file.Profile == "" {
			s.Note("note: " + in.Name + " names no boot profile, and there is none called default")
		}
		if s.ForPrograms() {
			return s.PrintMessage(file)
		}
		_, err = io.WriteString(s.Out, file.Content)
		return err
	})
}
