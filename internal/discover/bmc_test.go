package discover

import (
	"net"
	"testing"
	"time"

	reference "github.com/bougou/go-ipmi/pkg/bmc"
	ipmi "github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/hal"
	"github.com/bougou/go-ipmi/pkg/hal/mock"
	"github.com/bougou/go-ipmi/pkg/server"
	"github.com/bougou/go-ipmi/pkg/transport/udp"

	"github.com/muster-ccm/muster/internal/testing/fleettest"
)

// A test has no /dev/ipmi0, so it asks the IPMI library's own BMC over loopback. The commands are the same.
func TestTheBMCsAddressIsReadIfItHasOne(t *testing.T) {
	for want, ip := range map[string][4]byte{"192.0.2.207": {192, 0, 2, 207}, "": {}} {
		board := mock.New()
		fleettest.Must(t, board.Network().SetConfig(t.Context(), &hal.IPConfig{IP: ip}))
		bmc := reference.New(reference.DeviceInfo{IPMIVersion: 0x20}, [16]byte{}, board)
		user, err := bmc.Users.Add(2, "host")
		fleettest.Must(t, err)
		user.SetPassword([]byte("secret"))
		user.Enabled = true
		user.ChannelAccess[1] = reference.UserChannelAccess{MaxPrivilege: reference.PrivilegeLevelAdministrator, Enabled: true}
		conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		fleettest.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		go func() { _ = server.NewServer(bmc, udp.Wrap(conn)).Serve(t.Context()) }()

		client, err := ipmi.NewClient("127.0.0.1", conn.LocalAddr().(*net.UDPAddr).Port, "host", "secret")
		fleettest.Must(t, err)
		fleettest.Must(t, client.WithTimeout(time.Minute).Connect(t.Context()))
		if got := lanAddress(t.Context(), client); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		fleettest.Must(t, client.Close(t.Context()))
	}
}
