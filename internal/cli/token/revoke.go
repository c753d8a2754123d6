package token

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A revocation has the arguments of token revoke. Either name or maker is set.
type revocation struct {
	name, maker           string
	adopt                 []string
	adoptAll, yes, dryRun bool
}

type revocationAnswer interface {
	proto.Message
	GetEndedTokens() []string
}

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke [NAME]",
		Short: "Revoke a token at once, on every replica, with the tokens that it made",
		Long:  "If other tokens would end, it lists them and asks. Those that you adopt go on\nworking, and you become their maker.",
		Example: `  muster token revoke netbox-sync
  muster token revoke alice --adopt prod-ccm
  muster token revoke --made-by corp:bob@example.com`,
	}
	flags, r := cmd.Flags(), new(revocation)
	flags.StringVar(&r.maker, "made-by", "", "in place of NAME: revoke only what the person, pipeline or token with this `name` made")
	flags.StringSliceVar(&r.adopt, "adopt", nil, "keep the tokens with these `names`, and what they made")
	flags.BoolVar(&r.adoptAll, "adopt-all", false, "keep every token that it made")
	flags.BoolVarP(&r.yes, "yes", "y", false, "end the other tokens without being asked")
	dryRun := session.AddDryRunFlag(flags)
	cmd.MarkFlagsMutuallyExclusive("adopt", "adopt-all")

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		r.name, r.dryRun = strings.Join(args, ""), *dryRun
		if (r.name == "") == (r.maker == "") {
			return errors.New("give either a token's name or --made-by")
		}
		ending, err := r.preview(ctx, s)
		if err == nil && len(ending) > 0 {
			err = r.confirm(ctx, cmd, s, ending)
		}
		if err != nil {
			return err
		}
		answer, err := r.send(ctx, s, r.dryRun, len(ending) > 0)
		if err != nil {
			return err
		}
		return r.print(s, answer)
	})
}

func (r *revocation) send(ctx context.Context, s *session.Session, validateOnly, cascade bool) (revocationAnswer, error) {
	if r.maker != "" {
		return s.RevokeMadeTokens(ctx,
			&musterv1.RevokeMadeTokensRequest{Maker: r.maker, Adopt: r.adopt, Cascade: cascade, ValidateOnly: validateOnly})
	}
	return s.RevokeToken(ctx, &musterv1.RevokeTokenRequest{Ref: r.name, Adopt: r.adopt, Cascade: cascade, ValidateOnly: validateOnly})
}

// preview returns the other tokens that would end. With adoptAll there are none, and it fills in adopt.
func (r *revocation) preview(ctx context.Context, s *session.Session) ([]*musterv1.Token, error) {
	answer, err := r.send(ctx, s, true, false)
	if err != nil || len(answer.GetEndedTokens()) == 0 {
		return nil, err
	}
	names := answer.GetEndedTokens()
	list, err := s.ListTokens(ctx, new(musterv1.ListTokensRequest))
	ending := slices.DeleteFunc(list.GetTokens(), func(t *musterv1.Token) bool { return !slices.Contains(names, t.Name) })
	if !r.adoptAll {
		return ending, err
	}
	for _, t := range ending {
		if !slices.Contains(names, t.Maker) { // the others stay with their makers
			r.adopt = append(r.adopt, t.Name)
		}
	}
	return nil, err
}

// lossByRole says what stops with a token that machines use.
var lossByRole = map[string]string{
	auth.CCM:    "is a shim's, and its cluster would get no new Node",
	auth.Boot:   "is a boot token, and machines that start with it would not be discovered or installed",
	auth.Enroll: "is for enrolment, and machines that have it could not enrol",
}

func (r *revocation) confirm(ctx context.Context, cmd *cobra.Command, s *session.Session, ending []*musterv1.Token) error {
	s.Note(fmt.Sprintf("This ends %s that %s made, directly or through others:", words.Count(len(ending), "token"), r.name+r.maker))
	s.Note(output.TableLines(rowsOf(ending))...)
	for _, t := range ending {
		if loss := lossByRole[t.Role]; loss != "" {
			s.Note(fmt.Sprintf("warning: %[1]s %[2]s; to keep it, give --adopt %[1]s", t.Name, loss))
		}
	}
	if r.yes || r.dryRun {
		return nil
	}
	return output.AskOrFail(ctx, cmd,
		"nothing was revoked, because that needs a confirmation; give --adopt for the tokens to keep, and then --yes")
}

func (r *revocation) print(s *session.Session, answer revocationAnswer) error {
	if len(r.adopt) > 0 {
		s.NoteAtEnd("Whoever made the adopted tokens may still have their secrets; replace those with muster token rotate.")
	}
	if s.ForPrograms() {
		return s.PrintMessage(answer)
	}
	revoked := answer.GetEndedTokens()
	if t, ok := answer.(*musterv1.Token); ok {
		revoked = append(revoked, t.Name)
	}
	return errors.Join(printOutcomes(s, r.adopt, "adopted", r.dryRun), printOutcomes(s, revoked, "revoked", r.dryRun))
}
