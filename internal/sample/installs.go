package sample

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/changeid"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// reinstalls has the machines that are reinstalled, each with its profile and the files that it asks for.
var reinstalls = []struct {
	name, profile string
	files         []string
}{
	{"a03-n25", "debian-test", []string{"ipxe"}}, {"a03-n26", "debian-test", []string{"ipxe"}},
	{"a03-n27", "debian", []string{"ipxe", "user-data"}}, {"a03-n28", "debian", []string{"ipxe", "user-data"}},
	{"a03-n29", "debian", []string{"ipxe"}}, {"a03-n30", "debian", []string{"ipxe", "ipxe", "ipxe", "ipxe"}},
	{"a03-n31", "debian", nil}, {"a03-n32", "debian", nil},
}

// Reinstall leaves a few machines of the rack a03 wanted, being installed, stuck and failed. It takes the address of the
// daemon's boot listener. Call it before KeepReporting.
func (f *Fleet) Reinstall(ctx context.Context, bootAddress string) error {
	ctx = changeid.Outgoing(ctx, changeid.New(), "new disks")
	putProfile := func(name string, timeout time.Duration) error {
		p := &musterv1.BootProfile{Ipxe: new("#!ipxe\nboot\n"), UserData: "#cloud-config\n", InstallTimeout: durationpb.New(timeout)}
		_, err := f.client.PutBootProfile(ctx, &musterv1.PutBootProfileRequest{Ref: name, Profile: p})
		return err
	}
	if err := errors.Join(putProfile("debian", 24*time.Hour), putProfile("debian-test", 24*time.Hour)); err != nil {
		return err
	}
	token, err := f.client.CreateToken(ctx, &musterv1.CreateTokenRequest{Token: &musterv1.Token{Name: "dhcp", Role: "boot"}})
	if err != nil {
		return err
	}
	for _, m := range reinstalls {
		f.nodes["web"] = slices.DeleteFunc(f.nodes["web"], func(n *musterv1.Node) bool { return n.Name == m.name })
		_, err := f.client.ReportNodes(ctx, &musterv1.ReportNodesRequest{Cluster: "web", ClusterUid: "web", Deleted: []string{m.name}})
		if err := errors.Join(err, f.edit(ctx, &musterv1.Instance{BootProfile: m.profile}, m.name)); err != nil {
			return err
		}
		if _, err := f.client.ReinstallInstance(ctx, &musterv1.ReinstallInstanceRequest{Ref: m.name}); err != nil {
			return err
		}
	}
	// Its machines are to run out of time after they have got their scripts, and not before.
	if err := putProfile("debian-test", time.Nanosecond); err != nil {
		return err
	}
	for _, m := range reinstalls {
		for _, file := range m.files {
			if err := fetch(ctx, "http://"+bootAddress+"/boot/"+token.Secret+"/"+m.name+"/"+file); err != nil {
				return err
			}
		}
	}
	return errors.Join(putProfile("debian-test", 24*time.Hour), f.Report(ctx))
}

// fetch does not mind a refusal.
func fetch(ctx context.Context, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}
