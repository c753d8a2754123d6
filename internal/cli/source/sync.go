package source

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/write"
	"github.com/muster-ccm/muster/internal/netbox"
	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/decode"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A netboxSync is the settings of muster sync netbox.
type netboxSync struct {
	url, source, tokenFile, caFile string
	rules                          netbox.Rules
	filters                        url.Values
	kinds                          []netbox.Kind
	every                          time.Duration
	*write.Options
}

// SyncCommand returns muster sync.
func SyncCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "netbox URL --source NAME",
		Short: "Make the records follow NetBox's devices and virtual machines",
		Long: `The token is in NETBOX_TOKEN, or in a file. A field that the sync has given is
cleared here when it is cleared in NetBox. It retires nothing unless asked to.`,
		Example: `  muster sync netbox https://netbox.example.com --source netbox --filter role=server --dry-run
  muster sync netbox https://netbox.example.com --source netbox --filter tag=k8s \
    --map cluster=cf_k8s_cluster --map labels=tags --prune --retire-status decommissioning --every 5m`,
	}
	flags, sync := cmd.Flags(), new(netboxSync)
	flags.StringVar(&sync.source, "source", "", "mark the records as managed by the source of this `name`")
	filters := flags.StringArray("filter", nil, "one of NetBox's own filters, as `KEY=VALUE`")
	kinds := flags.StringSlice("kind", nil, "read only this `kind`: device or vm (default both)")
	addColumnFlags(flags, &sync.rules.Options)
	flags.BoolVar(&sync.rules.Prune, "prune", false, "retire the records of machines that NetBox has deleted")
	flags.StringSliceVar(&sync.rules.RetireStatuses, "retire-status", nil, "retire the records of machines with this `status`")
	flags.DurationVar(&sync.every, "every", 0, "go on, and sync again after this long")
	flags.StringVar(&sync.tokenFile, "netbox-token-file", "", "the `file` with NetBox's token (default: NETBOX_TOKEN)")
	flags.StringVar(&sync.caFile, "netbox-ca-file", "", "the `file` with the authority that signs NetBox's certificate")
	sync.Options = write.AddFlags(cmd)
	sync.AddForceFlag(write.PruneForceUsage)
	output.AddFlag(flags, output.Table, output.JSON, output.YAML)

	session.UncheckedCommand(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		sync.url = args[0]
		if err := sync.check(*filters, *kinds, flags.Changed("every")); err != nil {
			return err
		}
		if sync.every == 0 {
			return sync.runOnce(ctx, s, s.Note)
		}
		return sync.runForEver(ctx, s)
	})
	return session.Group("sync", "Follow a source of truth", cmd)
}

// check refuses what no later attempt could mend.
func (n *netboxSync) check(filters, kinds []string, repeats bool) (err error) {
	switch {
	case n.source == "":
		return errors.New("--source is required; it names this sync, as in --source netbox")
	case repeats && (n.every < time.Second || n.every > 7*24*time.Hour):
		return fmt.Errorf("--every: %v is not valid; use from 1s to 168h, such as 5m", n.every)
	case repeats && n.Force:
		return errors.New("--force does not go with --every, since nobody would look at what it lets through; run it once by hand")
	case repeats && n.DryRun:
		return errors.New("--dry-run does not go with --every; keep one")
	}
	for i, status := range n.rules.RetireStatuses {
		n.rules.RetireStatuses[i] = strings.ToLower(strings.TrimSpace(status))
	}
	isLeftOut := func(k netbox.Kind) bool { return len(kinds) > 0 && !slices.Contains(kinds, k.Name) }
	n.kinds = slices.DeleteFunc(slices.Clone(netbox.Kinds), isLeftOut)
	if len(kinds) > len(n.kinds) {
		return errors.New("--kind: use device or vm")
	}
	n.filters, err = netbox.ParseFilters(filters)
	if err == nil {
		_, err = n.connect()
	}
	return errors.Join(err, n.rules.Check())
}

// connect reads the files each time, so that a new token or authority needs no restart.
func (n *netboxSync) connect() (*netbox.Client, error) {
	token := os.Getenv("NETBOX_TOKEN")
	var authority []byte
	if n.tokenFile != "" {
		data, err := bounded.Settings.ReadFile(n.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("--netbox-token-file: %w", err)
		}
		token = string(decode.Text(data, decode.Unicode))
	}
	if n.caFile != "" {
		data, err := bounded.Settings.ReadFile(n.caFile)
		if err != nil {
			return nil, fmt.Errorf("--netbox-ca-file: %w", err)
		}
		authority = decode.Text(data, decode.Unicode)
	}
	return netbox.New(n.url, token, authority)
}

// runForEver goes on through any failure. It says how NetBox was read only when that changes.
func (n *netboxSync) runForEver(ctx context.Context, s *session.Session) error {
	n.Unattended = true
	var lastReport []string
	for {
		s.Note("Sync at " + time.Now().UTC().Format(time.RFC3339))
		err := n.runOnce(s.StartChange(ctx), s, func(report ...string) {
			if !slices.Equal(report, lastReport) {
				s.Note(report...)
			}
			lastReport = report
		})
		if err != nil && ctx.Err() == nil {
			session.PrintError(s.Notes, s.DescribeError(err))
		}
		s.PrintClosingNotes()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(n.every):
		}
	}
}

func (n *netboxSync) runOnce(ctx context.Context, s *session.Session, report func(...string)) error {
	if err := s.CheckDaemon(ctx); err != nil {
		return err
	}
	client, err := n.connect()
	if err != nil {
		return err
	}
	defer client.Close()

	// The records are listed first. One that gets its id after NetBox was read would otherwise look deleted.
	known, withoutID, err := externalIDs(ctx, s, n.source)
	if err != nil {
		return err
	}
	done := s.Progress("Reading NetBox")
	listing, err := client.Read(ctx, n.kinds, n.filters)
	done()
	if err == nil {
		err = n.rules.CheckStatuses(ctx, client, n.kinds)
	}
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	file, err := n.rules.Rows(listing)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	missing, notes, unanswered := n.rules.RowsOfMissing(ctx, client, listing, known)
	report(append(file.Report, notes...)...)
	err = runImport(ctx, s, &musterv1.ImportInstancesRequest{
		Rows: append(file.Rows, missing...), Source: n.source, Follow: true, Replace: file.Replace, SkipInvalid: true,
		EverySeconds: int32(n.every.Seconds()),
	}, n.Options)
	wasApplied := !n.DryRun && (err == nil || errors.Is(err, errRowsLeftOut))
	if wasApplied && len(withoutID) > 0 {
		err = errors.Join(err, n.warnOfUnmatched(ctx, s))
	}
	return errors.Join(err, unanswered)
}

var errRowsLeftOut = errors.New("the invalid machines were left out; correct them in NetBox, or exclude them with --filter or --where")

func (n *netboxSync) warnOfUnmatched(ctx context.Context, s *session.Session) error {
	_, withoutID, err := externalIDs(ctx, s, n.source)
	if len(withoutID) > 0 {
		s.NoteAtEnd(fmt.Sprintf("warning: the source %s has records that no machine in service in NetBox matches, so no sync will change "+
			"or retire them: %s; retire those that are gone", n.source, words.FirstN(withoutID)))
	}
	return err
}

// externalIDs returns those of a source's live records, and the names of the records that have none.
func externalIDs(ctx context.Context, s *session.Session, source string) (ids, withoutID []string, _ error) {
	for in, err := range selection.List(ctx, s, selection.Filters{"source": source}) {
		switch {
		case err != nil:
			return nil, nil, err
		case in.ExternalId == "":
			withoutID = append(withoutID, in.Name)
		default:
			ids = append(ids, in.ExternalId)
		}
	}
	return ids, withoutID, nil
}
