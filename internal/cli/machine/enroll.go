package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/discover"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const formatKubeletFlags output.Format = "kubelet-flags"

// EnrollCommand returns muster enroll.
func EnrollCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "enroll",
		Aliases: []string{"enrol"},
		Short:   "Register this machine by its own hardware and addresses",
		Long: `It tries until the network and the daemon are up, and is safe on every boot: a
known machine's empty fields are filled in, and only its hardware.facts are replaced.`,
		Example: `  MUSTER_TOKEN=SECRET muster enroll --servers muster.example.com --ca-hash sha256:HEX
  muster enroll --config /etc/muster/enroll.yaml --wait -o kubelet-flags`,
	}
	flags := cmd.Flags()
	name := flags.String("name", "", "the machine's name (default: its host name)")
	noAddresses := flags.Bool("no-addresses", false, "send no address, such as while the machine has only a DHCP lease")
	wait := flags.Bool("wait", false, "return only once the machine is approved")
	timeout := flags.Duration("timeout", 0, "give up after this long (default: never)")
	dryRun := flags.Bool("dry-run", false, "show the facts, and send nothing")
	sysfs := flags.String("sysfs", "/sys", "where sysfs is mounted")
	output.AddFlag(flags, output.Table, formatKubeletFlags, output.JSON, output.YAML)

	readFacts := func() (*musterv1.Instance, error) {
		facts, err := discover.Facts(cmd.Context(), *sysfs)
		facts.Name = cmp.Or(*name, facts.Name)
		if *noAddresses {
			facts.Addresses = nil
		}
		return facts, err
	}
	session.UncheckedCommand(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *timeout)
			defer cancel()
		}
		lastReason := ""
		for pause := 200 * time.Millisecond; ; pause = min(2*pause, 10*time.Second) {
			facts, err := readFacts()
			if err != nil {
				return err
			}
			var record *musterv1.EnrollInstanceResponse
			waitReason := "the machine has no address yet"
			if len(facts.Addresses) > 0 || *noAddresses {
				// A change takes writes for only a day, and a machine may wait longer than that.
				record, waitReason, err = tryEnroll(s.StartChange(ctx), s, facts, *wait)
			}
			if err != nil {
				return err
			}
			if waitReason == "" {
				s.WarnAtEnd(record.Warnings...)
				return printEnrolled(s.Printer, record)
			}
			if waitReason != lastReason && ctx.Err() == nil {
				s.Note("Waiting: " + waitReason)
				lastReason = waitReason
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return errors.New("gave up: " + cmp.Or(lastReason, waitReason))
			}
		}
	})

	// A dry run needs no connection, so it must not fail on the connection's settings.
	withDaemon := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*dryRun {
			return withDaemon(cmd, args)
		}
		facts, err := readFacts()
		if err != nil {
			return err
		}
		p := output.NewPrinter(cmd, output.YAML)
		if cmd.Flag("output").Value.String() == string(output.JSON) {
			p.Format = output.JSON
		}
		return p.PrintMessage(facts)
	}
	return cmd
}

// tryEnroll makes one attempt. If it should be repeated, waitReason says why.
func tryEnroll(ctx context.Context, s *session.Session, facts *musterv1.Instance, waitForApproval bool) (
	_ *musterv1.EnrollInstanceResponse, waitReason string, _ error,
) {
	var record *musterv1.EnrollInstanceResponse
	err := s.CheckDaemon(ctx)
	if err == nil {
		record, err = s.EnrollInstance(ctx, &musterv1.EnrollInstanceRequest{Instance: facts})
	}
	// A certificate that is not valid yet will become valid once the machine's clock is set.
	// Waiting does not help with any other problem of a certificate.
	untrusted := strings.Contains(fmt.Sprint(err), "x509: ") && !strings.Contains(fmt.Sprint(err), "not yet valid")
	switch code := status.Code(err); {
	case code == codes.Unavailable && !untrusted || code == codes.DeadlineExceeded:
		return nil, s.DescribeError(err).Error(), nil
	case err == nil && waitForApproval && record.State == musterv1.Instance_PENDING:
		return nil, "it is pending; run: muster approve " + record.Name, nil
	default:
		return record, "", err
	}
}

func printEnrolled(p output.Printer, record *musterv1.EnrollInstanceResponse) (err error) {
	for _, note := range record.Notes {
		p.Note("note: " + note)
	}
	switch {
	case p.ForPrograms():
		return p.PrintMessage(record)
	case p.Format != formatKubeletFlags:
		_, err = fmt.Fprintf(p.Out, "instance/%s is %s\n", record.Name, strings.ToLower(record.State.String()))
	case record.State != musterv1.Instance_ACTIVE:
		err = fmt.Errorf("%s is pending, and may yet be renamed; add --wait", record.Name)
	default:
		hostname, _ := os.Hostname() // the kubelet's default for the Node's name
		_, err = fmt.Fprintln(p.Out, kubeletFlags(hostname, record))
	}
	return err
}

// kubeletFlags has no --provider-id, which may be any text and so is unsafe to
// paste into a command. The shim finds the record by its UUID or name.
func kubeletFlags(hostname string, record *musterv1.EnrollInstanceResponse) string {
	flags := "--cloud-provider=external"
	short := func(name string) string { first, _, _ := strings.Cut(strings.ToLower(name), "."); return first }
	if short(hostname) != short(record.Name) {
		flags += " --hostname-override=" + record.Name
	}
	var ips []string
	seen := map[bool]bool{}
	for _, text := range record.NodeIps { // the first of each family
		if ip, err := netip.ParseAddr(text); err == nil && !seen[ip.Is4()] {
			seen[ip.Is4()] = true
			ips = append(ips, text)
		}
	}
	if len(ips) > 0 {
		flags += " --node-ip=" + strings.Join(ips, ",")
	}
	return flags
}
