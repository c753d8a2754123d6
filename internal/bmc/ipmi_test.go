package bmc

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	reference "github.com/bougou/go-ipmi/pkg/bmc"
	"github.com/bougou/go-ipmi/pkg/hal/mock"
	"github.com/bougou/go-ipmi/pkg/server"
	"github.com/bougou/go-ipmi/pkg/transport/udp"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestIPMI(t *testing.T) {
	const guid = "44454c4c370010308058b4c04f564433"
	bmc := bmcsim.NewIPMI(t, guid)
	url := "ipmi://" + bmc.Address
	for i := range 70 { // more readings than the BMC has sessions
		bmc.SetPower(i%2 == 0)
		got := ask(t.Context(), t, url, loopback)
		expect(t, fmt.Sprint("reading ", i), got, []musterv1.Power_State{on, off}[i%2], "")
		if !slices.Contains(got.UUIDs, guid) {
			t.Fatalf("the UUID is %v", got.UUIDs)
		}
	}
	expect(t, "a wrong password", ask(t.Context(), t, url, wrongPassword(loopback)), 0, "refuses")
	expect(t, "a wrong user", ask(t.Context(), t, url, strings.Replace(loopback, "monitor", "root", 1)), 0, "refuses")
	longPassword := strings.Replace(loopback, "hunter2", strings.Repeat("x", 21), 1)
	expect(t, "a long password", ask(t.Context(), t, url, longPassword), 0, "too long")
}

// ipmi_sim supports only suite 3, so this test uses the IPMI library's own BMC.
func TestIPMIWithCipherSuite17(t *testing.T) {
	bmc := reference.New(reference.DeviceInfo{IPMIVersion: 0x20}, [16]byte{}, mock.New(),
		reference.WithCipherSuites([]types.CipherSuiteID{types.CipherSuiteID17}))
	user, err := bmc.Users.Add(2, bmcsim.Username)
	must(t, err)
	user.SetPassword([]byte(bmcsim.Password))
	user.Enabled = true
	user.ChannelAccess[1] = reference.UserChannelAccess{MaxPrivilege: reference.PrivilegeLevelUser, Enabled: true}
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer conn.Close()
	go func() { _ = server.NewServer(bmc, udp.Wrap(conn)).Serve(t.Context()) }()
	expect(t, "suite 17", ask(t.Context(), t, "ipmi://"+conn.LocalAddr().String(), loopback), off, "")
}

// pyghmi answers a request for any cipher suite with suite 3.
func TestIPMIFollowsTheCipherSuiteThatTheBMCChooses(t *testing.T) {
	for name, state := range map[string]musterv1.Power_State{"on": on, "off": off} {
		url := "libvirt://" + bmcsim.NewPyghmi(t, name)
		expect(t, name, ask(t.Context(), t, url, loopback), state, "")
		expect(t, "a wrong password", ask(t.Context(), t, url, wrongPassword(loopback)), 0, "refuses")
	}
}

func TestIPMINeverLogsInWithAWeakCipherSuite(t *testing.T) {
	// The algorithms for authentication, integrity and confidentiality.
	for name, algorithms := range map[string][3]byte{
		"suite 0 checks no password": {0, 0, 0},
		"suite 1 signs nothing":      {1, 0, 0},
		"suite 2 encrypts nothing":   {1, 1, 0},
		"suite 8 uses MD5":           {2, 2, 1},
		"a mix of suites 3 and 17":   {3, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			address := relay(t, bmcsim.NewPyghmi(t, "off"), func(_ int, reply []byte) []byte {
				switch kind, payload := splitDatagram(reply); kind {
				case types.PayloadTypeRmcpOpenSessionResponse:
					payload[16], payload[24], payload[32] = algorithms[0], algorithms[1], algorithms[2]
				case types.PayloadTypeRAKPMessage2:
					t.Error("the login went on")
				}
				return reply
			})
			expect(t, name, ask(t.Context(), t, "ipmi://"+address, loopback), 0, "neither cipher suite 17 nor 3")
		})
	}
}

// The test truncates one of the BMC's replies, or changes one byte in it. The daemon must not crash, and must never
// report a running machine as off.
func TestAGarbledIPMIReplyIsNeverOff(t *testing.T) {
	const replies, longest = 8, 96
	for nth := range replies {
		t.Run(fmt.Sprint("reply ", nth), func(t *testing.T) {
			t.Parallel()
			var bmc *bmcsim.IPMI
			for at := range longest {
				if at%12 == 0 { // start a new simulator regularly, because it never frees half-open sessions
					bmc = bmcsim.NewIPMI(t, strings.Repeat("0", 32))
				}
				for _, garble := range []func([]byte) []byte{
					func(p []byte) []byte { return p[:min(at, len(p))] },
					func(p []byte) []byte { p[at%len(p)] ^= 1; return p },
				} {
					address := relay(t, bmc.Address, func(i int, reply []byte) []byte {
						if i == nth {
							return garble(reply)
						}
						return reply
					})
					ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
					if got := ask(ctx, t, "ipmi://"+address, loopback); got.State == off {
						t.Errorf("byte %d made it off", at)
					}
					cancel()
				}
			}
		})
	}
}

// relay passes datagrams to and from a BMC, and lets edit change each reply.
func relay(t *testing.T, bmc string, edit func(nth int, reply []byte) []byte) string {
	front, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	back, err := net.Dial("udp", bmc)
	must(t, err)
	t.Cleanup(func() { front.Close(); back.Close() })
	go func() {
		buffer := make([]byte, 1024)
		for i := 0; ; i++ {
			n, client, err := front.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = back.Write(buffer[:n])
			n, err = back.Read(buffer)
			if err != nil {
				return
			}
			_, _ = front.WriteTo(edit(i, buffer[:n]), client)
		}
	}()
	return front.LocalAddr().String()
}
