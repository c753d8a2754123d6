package install_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var seeds = flag.Int("seeds", 6, "how many random histories of installations to try")

// marker is in every file of the installer.
const marker = "erase the disk"

// oldMachines has a machine of each sample that gets the default profile.
var oldMachines = map[sample]string{"format1": "new", "format2": "i-cd711a468c9fa4ae"}

// A history is one random run of a site, beside the model.
type history struct {
	*site
	random   *rand.Rand
	machines []*machine
	hearing  hearing
	backups  []savedBackup
	changes  []string
	log      []string
	// seen counts the cases that have been checked.
	seen map[string]int
}

type savedBackup struct {
	file        []byte
	hasReported bool
	sample      sample
}

func TestOnlyAMachineThatIsAskedForGetsAnInstallerWhateverHappens(t *testing.T) {
	t.Parallel()
	server, seen, finished := startEtcd(t), map[string]int{}, 0
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{site: server.newSite(t), random: rand.New(rand.NewPCG(uint64(seed), 0)), seen: seen}
			defer func() {
				if t.Failed() {
					t.Log(strings.Join(h.log, "\n"))
				}
			}()
			h.begin([]sample{"", "format1", "format2"}[seed%3])
			for range 50 {
				m := pick(h, h.machines...)
				for range 6 {
					h.step(m)
				}
			}
			finished++
		})
	}
	t.Log(seen)
	if finished == *seeds && len(seen) < 14 {
		t.Error("the histories miss some of the nine refusals, the four files, or an undo")
	}
}

func pick[T any](h *history, from ...T) T { return from[h.random.IntN(len(from))] }

func (h *history) replica() *fleettest.Fleet { return pick(h, h.replicas[:]...) }

func (h *history) note(words ...any) {
	h.log = append(h.log, strings.TrimSpace(fmt.Sprintln(words...)))
}

// tolerate reports whether a request has succeeded. Random requests are often refused.
func (h *history) tolerate(err error) bool {
	if _, isRefusal := errors.AsType[*refusal.Error](err); err != nil && !isRefusal {
		h.t.Fatal(err)
	}
	if err != nil {
		h.note("   ", err)
	}
	return err == nil
}

func (h *history) begin(old sample) {
	for i := range 3 {
		uuid := fmt.Sprintf("4c4c4544-0037-3010-8058-b4c04f5655%02d", i)
		h.machines = append(h.machines, &machine{
			id: fmt.Sprint("m", i), uuid: uuid, isManaged: i > 0, request: new(request),
			references: []string{fmt.Sprintf("00:00:5e:00:53:a%d", i), fmt.Sprint("198.51.100.20", i), uuid},
		})
	}
	if old != "" {
		h.migrate(old)
		h.machines = append(h.machines, &machine{id: oldMachines[old], isManaged: true, request: new(request)})
		h.backups = append(h.backups, savedBackup{file: old.read(h.t, "muster.backup"), sample: old})
	}
	h.start()
	h.afterStart(old)
}

func (h *history) afterStart(old sample) {
	f := h.replica()
	f.PutProfile(profile.Default, fmt.Sprintf(`'template':true,'generateNetworkConfig':false,'ipxe':'#!ipxe\n%[1]s',`+
		`'userData':'%[1]s','vendorData':'%[1]s','networkConfig':'%[1]s'`, marker))
	for _, m := range h.machines {
		h.readRecord(m)
	}
	if old == "" {
		return
	}
	for _, was := range old.records(h.t) {
		in := f.OK(f.Get(was.ID))
		state := install.NewView(f.Ledger.Latest(), fleettest.Tester, f.Now()).Of(in).GetState()
		if in.Etag != was.Etag || was.State == "ACTIVE" && state != install.Installed {
			h.t.Fatalf("%v of %s is now %v, with the etag %s", was, old, state, in.Etag)
		}
	}
}

func (h *history) readRecord(m *machine) {
	in, err := h.replica().Get(m.id)
	m.state, m.lacksProfile = "", in.GetBootProfile() != ""
	if r, ok := errors.AsType[*refusal.Error](err); !ok || r.Kind != refusal.NotFound {
		fleettest.Must(h.t, err)
		m.state = in.State.String()
	}
}

// step lets one thing happen, and then asks whether the machine would get its script.
func (h *history) step(m *machine) {
	switch roll := h.random.IntN(100); {
	case m.state == "" && m.uuid != "" && roll < 50:
		h.create(m)
	case roll < 30:
		h.boot(m)
	case roll < 42:
		h.changeNode(m)
	case roll < 62:
		h.report(m)
	case roll < 74:
		h.edit(m)
	case roll < 78:
		h.undo()
	case roll < 79:
		h.cancel(m)
	case roll < 88:
		h.reinstall(m)
	case roll < 90:
		h.done(m)
	case roll < 94:
		h.jumpClock()
	case roll < 96:
		h.note("a replica is replaced")
		h.stopReplica(h.random.IntN(2))
		h.start()
	case roll < 99:
		h.note("backup", len(h.backups))
		h.backups = append(h.backups, savedBackup{file: h.takeBackup(), hasReported: h.hearing.hasReported})
	default:
		h.restoreAny()
	}
	h.fetch(m, install.Request{Machine: m.id, File: "ipxe", IsPeek: true}, m.request)
}

// fetch makes a boot request, and judges its answer.
func (h *history) fetch(m *machine, req install.Request, from *request) {
	answer, err := h.replica().Installs.Boot(h.t.Context(), req)
	isServed := strings.Contains(answer.Content, marker) || req.IsPeek && answer.Verdict == install.Served && answer.Name != ""
	isServed = isServed && err == nil
	why := m.whyForbidden(req.File, from, h.hearing.isSilent(h.later))
	switch {
	case why != "" && isServed:
		h.t.Fatalf("%s got %s, but %s", m.id, req.File, why)
	case why != "":
		h.seen[why]++
	case m.isOwed(h.hearing.isFresh(h.later)) && !isServed:
		h.t.Fatalf("%s is wanted, and did not get %s: %s (%v)", m.id, req.File, answer.Reason, err)
	case m.isOwed(h.hearing.isFresh(h.later)):
		h.seen["owed "+req.File]++
	}
	if !isServed || req.IsPeek {
		return
	}
	h.note("    served")
	m.credentials = append(m.credentials, credential{strings.TrimSuffix(answer.Seed, "/self/"), m.request})
	m.hasUserData = m.hasUserData || req.File == "user-data"
	if req.File == "ipxe" {
		m.scripts++
	}
}

// someCredential returns one of the last few that the machine was given.
func (h *history) someCredential(m *machine) credential {
	return pick(h, m.credentials[max(0, len(m.credentials)-4):]...)
}

func (h *history) boot(m *machine) {
	req, from := install.Request{File: pick(h, "ipxe", "ipxe", "ipxe", "ipxe", "user-data", "vendor-data", "network-config")}, m.request
	if len(m.credentials) > 0 && h.random.IntN(2) == 0 {
		c := h.someCredential(m)
		req.Credential, from = c.text, c.of
	} else {
		req.Machine, req.UUID = pick(h, append([]string{m.id}, m.references...)...), pick(h, "", m.uuid)
		req.Token = pick(h, &musterv1.Token{}, &musterv1.Token{Instance: m.id})
		req.Caller = auth.Caller{Name: "boot"}
	}
	h.note(m.id, "asks for", req.File, "as", req.Machine, req.Credential)
	h.fetch(m, req, from)
}

func (h *history) done(m *machine) {
	if len(m.credentials) > 0 {
		c := h.someCredential(m)
		h.note(m.id, "is done", c.text)
		if _, err := h.replica().Installs.Done(h.t.Context(), c.text); h.tolerate(err) {
			c.of.isDone = true
		}
	}
}

func (h *history) reinstall(m *machine) {
	if m.actual.ready && h.random.IntN(4) > 0 { // as a careful operator does
		m.actual.cordoned = true
		for m.late = append(m.late, m.actual); len(m.late) > 0; {
			h.report(m)
		}
	}
	req := &musterv1.ReinstallInstanceRequest{Ref: m.id, Force: h.random.IntN(4) > 0, ValidateOnly: h.random.IntN(8) == 0}
	h.note("reinstall", req)
	_, err := h.replica().Installs.Reinstall(h.t.Context(), fleettest.Tester, req)
	if req.Force && m.state == "ACTIVE" && !m.lacksProfile {
		fleettest.Must(h.t, err)
	}
	if h.tolerate(err) && !req.ValidateOnly {
		m.ask(true)
	}
}

func (h *history) cancel(m *machine) {
	h.note("cancel", m.id)
	_, err := h.replica().Installs.Reinstall(h.t.Context(), fleettest.Tester, &musterv1.ReinstallInstanceRequest{Ref: m.id, Cancel: true})
	if h.tolerate(err) {
		m.request = new(request)
	}
}

func (h *history) jumpClock() {
	h.later = pick(h, 0, 10*time.Minute, 20*time.Minute, 3*time.Hour, -3*time.Hour)
	h.note("the clock is ahead by", h.later)
	h.start()
	for _, m := range h.machines { // only a new machine may wait for ever
		m.isUncertain = m.isUncertain || m.isByName || m.scripts > 0 || m.hasUserData
	}
}

func (h *history) restoreAny() {
	if len(h.backups) == 0 {
		return
	}
	at := h.random.IntN(len(h.backups))
	h.note("restore", at)
	h.restore(h.backups[at].file)
	h.hearing = hearing{hasReported: h.backups[at].hasReported}
	for _, m := range h.machines {
		m.request, m.reported, m.late = new(request), node{}, []node{m.actual}
	}
	h.afterStart(h.backups[at].sample)
}
