package e2e

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func TestDnsmasqAnswersFromTheHostsFile(t *testing.T) {
	t.Parallel()
	need(t, "dnsmasq")
	w := withDaemon(t)
	w.run("add", "n1", "--ip", "192.0.2.1,2001:db8::1")
	w.run("add", strings.Repeat("n", 64), "--ip", "192.0.2.2")
	w.run("add", "z3.example.com", "--ip", "192.0.2.3")
	hosts, err := w.rig.WriteFile("hosts", []byte(w.run("export", "-o", "hosts")))
	must(t, err)

	listen := rig.FreeAddress()
	host, port, _ := net.SplitHostPort(listen)
	_, err = w.rig.Start("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--addn-hosts="+hosts,
		"--bind-interfaces", "--listen-address="+host, "--port="+port, "--local=/example.com/", "--domain=example.com", "--expand-hosts")
	must(t, err)
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, listen)
	}}
	for name, want := range map[string]string{"n1.example.com.": "192.0.2.1 2001:db8::1", "z3.example.com.": "192.0.2.3"} {
		w.await(func() error {
			var got []string
			for _, family := range []string{"ip4", "ip6"} { // one at a time, since a resolver sorts several by dialling them
				ips, _ := resolver.LookupIP(t.Context(), family, name)
				for _, ip := range ips {
					got = append(got, ip.String())
				}
			}
			if !slices.Equal(got, strings.Fields(want)) {
				return fmt.Errorf("%s is %v, want %s", name, got, want)
			}
			return nil
		})
	}
	if names, err := resolver.LookupAddr(t.Context(), "192.0.2.3"); !slices.Equal(names, []string{"z3.example.com."}) {
		t.Errorf("192.0.2.3 is %v: %v", names, err)
	}
}
