package main

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const stormMachines, secondsBetweenTries = 2000, 3

// storm installs many machines at once, while another user writes.
func (b *bench) storm() {
	var median, p99, slowest, idleMedian, idleP99, took, commits, cpu series
	for range slowRounds {
		address := rig.FreeAddress()
		inv := b.newInventory("--boot-listen", address)
		inv.fill(stormMachines)
		inv.muster("", "add", bystander)
		template := fmt.Sprintf(userData, "{{.Name}}", "{{.NodeIP}}", "{{.Zone}}", "{{.Rack}}", "{{.InstanceType}}") +
			"# {{.Join.Token}}\nphone_home: {url: {{.DoneURL}}}\n"
		inv.muster("", "profile", "set", "default", "--template", "--user-data", must(b.WriteFile("user-data", []byte(template))),
			"--ipxe", must(b.WriteFile("ipxe", []byte("#!ipxe\nkernel vmlinuz ds=nocloud;s=${muster-seed}\nboot\n"))))
		base := "http://" + address + "/boot/" + strings.TrimSpace(inv.muster("", "token", "create", "--role", "boot")) + "/"

		idle := inv.writeWhile(func() { time.Sleep(2 * roundLength) })
		revision, seconds := inv.revision(), inv.metric("process_cpu_seconds_total")
		during := inv.writeWhile(func() { took.add(timed(func() { inv.installAll(base) })) })
		commits.add(measurement{inv.revision() - revision, ""})
		cpu.add(measurement{inv.metric("process_cpu_seconds_total") - seconds, " s"})
		for s, value := range map[*series]float64{
			&median: percentile(during, 50), &p99: percentile(during, 99), &slowest: slices.Max(during),
			&idleMedian: percentile(idle, 50), &idleP99: percentile(idle, 99),
		} {
			s.add(measurement{value, " ms"})
		}
		if installed := strings.Fields(inv.muster("", "list", "--install", "installed", "-o", "name")); len(installed) != stormMachines {
			check(fmt.Errorf("%d of %d machines are installed", len(installed), stormMachines))
		}
		inv.Kill()
	}
	b.addValue("Install 2,000 machines that boot at once", took.median())
	b.addValue("The daemon's processor time for that", cpu.median())
	b.addValue("Commits meanwhile, with the other writes", commits.median())
	b.compareRounds("Another write meanwhile, median", median, "without them", idleMedian, atMost(3))
	b.compareRounds("Another write meanwhile, p99", p99, "without them", idleP99, atMost(10))
	b.addValue("The slowest of those writes", slowest.median())
}

// installAll boots every machine, each on its own connection, beside a shim that makes their join tokens.
func (inv *inventory) installAll(base string) {
	ctx, cancel := context.WithCancelCause(inv.ctx)
	defer cancel(nil)
	watching := make(chan struct{})
	go func() { cancel(inv.giveJoinTokens(ctx, sync.OnceFunc(func() { close(watching) }))) }()
	select { // a shim is connected long before a rack starts
	case <-watching:
	case <-ctx.Done():
	}
	var machines errgroup.Group
	for n := range stormMachines {
		machines.Go(func() error { return installOne(ctx, base, n) })
	}
	err := machines.Wait()
	check(context.Cause(ctx))
	check(err)
}

const joinToken = "abcdef.0123456789abcdef"

var seedLine = regexp.MustCompile(`(?m)^set muster-seed (\S+)$`)

// installOne makes the requests of iPXE and cloud-init.
func installOne(ctx context.Context, base string, n int) error {
	client := &http.Client{Transport: new(http.Transport)}
	defer client.CloseIdleConnections()
	var seed []string
	for seed == nil {
		script, err := rig.Fetch(ctx, client, http.MethodGet, base+macOf(machine(n))+"/ipxe?uuid="+uuidOf(n), "")
		seed = seedLine.FindStringSubmatch(script)
		switch {
		case err != nil:
			return err
		case strings.Contains(script, "tries="): // it waits for its join token, or for a busy daemon
			time.Sleep(secondsBetweenTries * time.Second)
		case seed == nil:
			return fmt.Errorf("%s got no installer:\n%s", nameOf(n), script)
		}
	}
	for _, file := range [][2]string{{"meta-data", nameOf(n)}, {"user-data", joinToken}} {
		got, err := rig.Fetch(ctx, client, http.MethodGet, seed[1]+file[0], "")
		for err != nil && strings.Contains(got, "try again") && ctx.Err() == nil {
			time.Sleep(secondsBetweenTries * time.Second)
			got, err = rig.Fetch(ctx, client, http.MethodGet, seed[1]+file[0], "")
		}
		if err != nil {
			return err
		}
		if !strings.Contains(got, file[1]) {
			return fmt.Errorf("%s got the wrong %s:\n%s", nameOf(n), file[0], got)
		}
	}
	_, err := rig.Fetch(ctx, client, http.MethodPost, seed[1]+"done", "")
	return err
}

// giveJoinTokens does what the shim does, without a cluster. It returns only with an error.
func (inv *inventory) giveJoinTokens(ctx context.Context, onList func()) error {
	shim, err := inv.Client()
	if err != nil {
		return err
	}
	defer shim.Close()
	stream, err := shim.WatchJoinTokens(ctx, &musterv1.WatchJoinTokensRequest{Cluster: cluster})
	if err != nil {
		return err
	}
	given := map[string]bool{}
	for {
		list, err := stream.Recv()
		if err != nil {
			return err
		}
		onList()
		var tokens []*musterv1.GiveJoinTokensRequest_Token
		for _, i := range list.Installations {
			if !given[i.Id] {
				given[i.Id] = true
				tokens = append(tokens, &musterv1.GiveJoinTokensRequest_Token{InstallationId: i.Id, InstanceId: i.InstanceId, Token: joinToken})
			}
		}
		for some := range slices.Chunk(tokens, 500) {
			_, err := shim.GiveJoinTokens(ctx, &musterv1.GiveJoinTokensRequest{
				Cluster: cluster, Endpoint: "192.0.2.10:6443", CaCertHash: "sha256:" + strings.Repeat("0", 64), Tokens: some,
			})
			if err != nil {
				return err
			}
		}
	}
}
