package server

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const (
	putDiscovery = `PUT /v1/bootProfiles/discovery {'template':true,'ipxe':'#!ipxe\ndiscover','userData':'{{ raw .EnrollConfig }}'}`
	strangerMAC  = "00:00:5e:00:53:07"
)

var seedLine = regexp.MustCompile(`set muster-seed http://[^/]+/boot/([^/]+)/self/`)

// seedOf boots a machine as the entry script does, and returns the daemon with the credential of its seed.
func (d *daemon) seedOf(machine string) *daemon {
	d.t.Helper()
	_, script := d.boot(machine + "/ipxe?uuid=")
	found := seedLine.FindStringSubmatch(script)
	if found == nil || d.secret != "" && strings.Contains(script, d.secret) {
		d.t.Fatalf("the script has no seed, or has the boot token:\n%s", script)
	}
	seed := *d
	seed.secret = found[1]
	return &seed
}

func (d *daemon) enrollConfigOfSeed() client.Config {
	d.t.Helper()
	_, file := d.boot("self/user-data")
	config, err := cloudconfig.Parse([]byte(file), nil)
	must(d.t, err)
	return config.Connection
}

func enrollWithConfig(t *testing.T, config client.Config) *musterv1.EnrollInstanceResponse {
	t.Helper()
	c, err := client.New(config)
	must(t, err)
	defer c.Close()
	must(t, c.CheckDaemon(t.Context()))
	facts := &musterv1.Instance{Name: "new", Hardware: &musterv1.Hardware{Macs: []string{strangerMAC}}}
	resp, err := c.EnrollInstance(t.Context(), &musterv1.EnrollInstanceRequest{Instance: facts})
	must(t, err)
	return resp
}

func TestAnEnrollConfigReachesEveryKindOfDaemon(t *testing.T) {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("muster.example.com", nil, nil)
	must(t, err)
	pair := filepath.Join(t.TempDir(), "pair.pem")
	must(t, os.WriteFile(pair, append(certPEM, keyPEM...), 0o600))

	for name, cfg := range map[string]Config{"its own CA": {}, "--tls-cert": {TLSCert: pair, TLSKey: pair}, "--dev": {Dev: true}} {
		t.Run(name, func(t *testing.T) {
			cfg.Store = openStore(t)
			d := startWith(t, cfg, defaultTimeouts)
			if d.tls != nil {
				d.web.Transport.(*http.Transport).TLSClientConfig.ServerName = client.OwnName
			}
			d.expect(putDiscovery, 200, "")
			if got := enrollWithConfig(t, d.seedOf(strangerMAC).enrollConfigOfSeed()); got.State != musterv1.Instance_PENDING {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestAnEnrollConfigHasTheBootHostAndTheAdvertisedOne(t *testing.T) {
	d := startWith(t, Config{Store: openStore(t), TLSSANs: []string{"api.example.com"}}, defaultTimeouts)
	d.expect(putDiscovery, 200, "")
	req, err := http.NewRequestWithContext(t.Context(), "GET", fmt.Sprintf("http://%s/boot/%s/S1/user-data", d.BootAddr(), d.secret), nil)
	must(t, err)
	req.Host = "[2001:db8::1]:80"
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	file, err := io.ReadAll(resp.Body)
	must(t, err)
	_, port, _ := strings.Cut(d.GRPCAddr().String(), ":")
	if want := fmt.Sprintf(`["[2001:db8::1]:%[1]s","api.example.com:%[1]s"]`, port); !strings.Contains(string(file), want) {
		t.Errorf("got %s, want %s", file, want)
	}
}

func TestTheCredentialsOfDiscoveryOpenNothingElse(t *testing.T) {
	d := startSecure(t)
	d.expect(putDiscovery, 200, "")
	d.expect(`PUT /v1/bootProfiles/worker {'ipxe':'#!ipxe\ninstall','userData':'the installer'}`, 200, "")
	d.expect(`POST /v1/instances {'name':'n1','cluster':'prod','bootProfile':'worker'}`, 200, "")
	d.expect(`POST /v1/tokens {'role':'boot','autoApprove':true}`, 400, "must be enroll")
	rack := d.with(`'name':'r12-boot','role':'boot','cluster':'prod','region':'eu','zone':'fra','rack':'r12','bootProfile':'worker'`)
	seed := rack.seedOf(strangerMAC)
	config := seed.enrollConfigOfSeed()
	machine := d.as(config.Token)

	id := enrollWithConfig(t, config).Id
	for _, field := range []string{`'cluster':'prod'`, `'region':'eu'`, `'zone':'fra'`, `'rack':'r12'`, `'bootProfile':'worker'`, "PENDING"} {
		d.expect("GET /v1/instances/"+id, 200, field)
	}
	d.expect("GET /v1/changes?machine="+id, 200, `'actor':'r12-boot'`)
	machine.expect("GET /v1/instances/"+id, 403, "only enrols")
	machine.expect("POST /v1/instances/"+id+":approve {}", 403, "only enrols")
	machine.expectBoot("n1/user-data", 401, "")
	machine.expectBoot("boot.ipxe", 403, "")
	d.as(seed.secret).expect("GET /v1/version", 401, "")
	d.as(config.Token+"x").expect("GET /v1/version", 401, "")
	seed.expectBoot("boot.ipxe", 401, "")
	rack.expectBoot(strangerMAC+"/ipxe?uuid=", 200, "awaits approval")

	d.expect("POST /v1/instances/"+id+":approve {}", 200, "")
	for _, path := range []string{"self/user-data", "n1/user-data", id + "/user-data", "self/user-data?machine=n1"} {
		seed.expectBoot(path, 200, config.Token)
	}
	if got := enrollWithConfig(t, config); got.State != musterv1.Instance_ACTIVE {
		t.Errorf("got %v", got)
	}
	rack.seedOf(strangerMAC).expectBoot("self/user-data", 200, "the installer")
	seed.expectBoot("self/user-data", 401, "installation of its machine began")
	machine.expect("GET /v1/version", 401, "installation of its machine began")

	seed = rack.seedOf("00:00:5e:00:53:08")
	machine = d.as(seed.enrollConfigOfSeed().Token)
	machine.expect("GET /v1/version", 200, "")
	d.expect("DELETE /v1/tokens/r12-boot", 200, "")
	d.with(`'name':'r12-boot','role':'boot','cluster':'prod'`)
	seed.expectBoot("self/user-data", 401, "ended with its boot token")
	machine.expect("GET /v1/version", 401, "ended with its boot token")

	d.expect(`POST /v1/instances {'name':'n2','variables':{'a':'`+config.Token+`'}}`, 400, "holds a token's secret")
	d.boot(config.Token + "/user-data")
	signature := config.Token[strings.LastIndex(config.Token, "."):]
	if logs := d.logs.String(); strings.Contains(logs, signature) || strings.Contains(logs, seed.secret) {
		t.Errorf("the log:\n%s", logs)
	}
}

func TestAProfileThatHoldsATokenIsRefused(t *testing.T) {
	d := startSecure(t)
	encoded := base64.StdEncoding.EncodeToString([]byte("token: " + d.secret))
	for _, file := range []string{d.secret, "content: " + encoded} {
		answer := d.expect(`PUT /v1/bootProfiles/discovery {'vendorData':'`+file+`'}`, 400, "vendor-data holds one of muster's tokens")
		if !strings.Contains(answer, ".EnrollConfig") || strings.Contains(answer, file) {
			t.Errorf("got %s", answer)
		}
	}
}

func TestAConfinedBootTokenReadsNothingOfAnotherCluster(t *testing.T) {
	d := startSecure(t)
	for _, request := range []string{
		putDiscovery, `PUT /v1/bootProfiles/default {'ipxe':'#!ipxe\ninstall','userData':'the installer'}`,
		`PUT /v1/bootProfiles/hidden {'cluster':'hidden','ipxe':'#!ipxe\nhidden','userData':'hidden'}`,
		`POST /v1/instances {'name':'hidden1','cluster':'hidden','hardware':{'serial':'S1'},'addresses':[{'address':'127.0.0.1'}]}`,
		`POST /v1/instances {'name':'ours','cluster':'prod'}`, `POST /v1/instances {'name':'loose'}`,
	} {
		d.expect(request, 200, "")
	}
	prod := d.with(`'role':'boot','cluster':'prod'`)
	for _, machine := range []string{"S1", "self"} {
		for _, file := range []string{"meta-data", "user-data", "vendor-data", "network-config", "ipxe", "ipxe?uuid="} {
			if _, body := prod.boot(machine + "/" + file); !strings.Contains(body, "another cluster") || strings.Contains(body, "hidden") {
				t.Errorf("%s/%s is %q", machine, file, body)
			}
		}
	}
	machine := d.as(prod.seedOf(strangerMAC).enrollConfigOfSeed().Token)
	answer := machine.expect(`POST /v1/instances:enroll {'name':'x','hardware':{'serial':'S1','macs':['`+strangerMAC+`']}}`, 403, "another cluster")
	if strings.Contains(answer, "hidden") {
		t.Errorf("got %s", answer)
	}

	// It does not use up the installation of a machine that may be meant for another cluster.
	prod.expectBoot("loose/meta-data", 200, "loose")
	prod.expectBoot("loose/user-data", 503, "muster set loose --cluster")
	d.expect("GET /v1/instances/loose", 200, "WANTED")

	// Nor does a credential that it has got follow a machine into another cluster.
	seed := prod.seedOf("ours")
	d.expect(`PATCH /v1/instances/ours {'cluster':'hidden','bootProfile':'hidden'}`, 200, "")
	seed.expectBoot("self/user-data", 401, "not valid")
	seed.expectBoot("self/meta-data", 401, "not valid")
}

// storeOldProfile writes a profile as an earlier release did, without today's checks.
func (d *daemon) storeOldProfile(p *musterv1.BootProfile) {
	op, err := table.NewRows[*musterv1.BootProfile](profile.Table.Bucket).Put(p.Name, p)
	must(d.t, err)
	must(d.t, d.ledger.Write(d.t.Context(), func(*ledger.Snapshot) ([]store.Op, error) { return []store.Op{op}, nil }))
}

func TestAStoredTokenStaysInItsCluster(t *testing.T) {
	d := startSecure(t)
	all, prod, edge := d.with(`'role':'boot'`), d.with(`'role':'boot','cluster':'prod'`), d.with(`'role':'boot','cluster':'edge'`)
	file := base64.StdEncoding.EncodeToString([]byte("token: " + d.with(`'name':'old','role':'enroll','cluster':'prod'`).secret))
	d.storeOldProfile(&musterv1.BootProfile{Name: "discovery", UserData: file, Ipxe: new("#!ipxe\ndiscover")})
	all.seedOf("S1").expectBoot("self/user-data", 200, file)
	prod.seedOf("S1").expectBoot("self/user-data", 200, file)
	edge.expectBoot("S1/user-data", 503, "holds one of muster's tokens")
	edge.expectBoot("S1/ipxe?uuid=", 200, "holds one of muster's tokens")

	// A credential opens no more than its boot token, even if the machine has been given another profile since.
	d.storeOldProfile(&musterv1.BootProfile{Name: "worker", VendorData: d.with(`'role':'viewer'`).secret})
	d.expect(`PUT /v1/bootProfiles/default {'ipxe':'#!ipxe\ninstall'}`, 200, "")
	d.expect(`POST /v1/instances {'name':'e1','cluster':'edge'}`, 200, "")
	seed := edge.seedOf("e1")
	d.expect(`PATCH /v1/instances/e1 {'bootProfile':'worker'}`, 200, "")
	seed.expectBoot("self/vendor-data", 503, "holds one of muster's tokens")

	d.expect(`PATCH /v1/bootProfiles/worker {'userData':'mended'}`, 200, "")
	d.expect(`PATCH /v1/bootProfiles/discovery {'userData':'`+file+` and more'}`, 400, "holds one of muster's tokens")
	d.expect(`PATCH /v1/bootProfiles/worker {'vendorData':'mended'}`, 200, "")
	seed.expectBoot("self/vendor-data", 200, "mended")
	d.expect("DELETE /v1/tokens/old", 200, "")
	edge.expectBoot("S1/user-data", 200, file)
}
