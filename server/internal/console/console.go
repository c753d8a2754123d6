// Package console serves the web console. It holds no rule: each page reads, and each action writes, through the
// gate and the same handlers as the API.
//
// Pages are rendered here, and every action is a plain form. One script keeps a page up to date: when the
// daemon says that something has changed, it fetches the page again and applies the difference. The other keeps a form
// for Back and reload.
package console

import (
	"embed"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/search"
	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/rpc"
)

//go:embed static templates
var files embed.FS

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Config is what the console works with.
type Config struct {
	Gate *gate.Gate
	// Rule says who may open the console.
	Rule     gate.Rule
	Methods  []rpc.Method
	Search   search.Service
	Sessions session.Sessions
	// Power and Installs say what a page may offer. Their previews in the API can wait for a BMC or a shim.
	Power    *power.Service
	Installs *install.Service
	// Timeout is for each call.
	Timeout time.Duration
}

type console struct {
	Config
	methods map[string]rpc.Method
	// importing is held while an uploaded file is being imported, so that there is one in memory at a time.
	importing *semaphore.Weighted
	// confirming has the id of each change that is being made, with a channel that closes when it is done.
	confirming sync.Map
}

// New serves the console under /ui/, and passes every other request on.
func New(cfg Config, api http.Handler) http.Handler {
	c := &console{Config: cfg, methods: map[string]rpc.Method{}, importing: semaphore.NewWeighted(1)}
	for _, m := range cfg.Methods {
		c.methods[string(m.Descriptor.Name())] = m
	}
	pages := http.NewCrossOriginProtection().Handler(c.routes())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isBrowserAtRoot := r.URL.Path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html")
		switch {
		case r.URL.Path == "/ui" || isBrowserAtRoot:
			http.Redirect(w, r, "/ui/", http.StatusSeeOther)
		case !strings.HasPrefix(r.URL.Path, "/ui/") || c.Gate.CheckNotForged(r) != nil: // the API refuses it
			api.ServeHTTP(w, r)
		default:
			w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Referrer-Policy", "same-origin")
			w.Header().Set("Cache-Control", "no-store")
			pages.ServeHTTP(w, r)
		}
	})
}

// routes has every page. A GET never changes anything, except that one ends a sign-in at a provider.
func (c *console) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /ui/static/{file}", http.StripPrefix("/ui", http.FileServerFS(files)))
	mux.Handle("GET /ui/sign-in", c.public((*pageRequest).showSignIn))
	mux.Handle("POST /ui/sign-in", c.public((*pageRequest).signIn))
	mux.Handle("POST /ui/sign-out", c.public((*pageRequest).signOut))
	mux.Handle("GET /ui/sso/{issuer}", c.public(ssoStep("BeginSignIn", beginSSO)))
	mux.Handle("GET /ui/sso/{issuer}/callback", c.public(ssoStep("SignIn", finishSSO)))
	mux.Handle("GET /ui/events", c.public((*pageRequest).sendEvents))
	for pattern, serve := range map[string]func(*pageRequest) error{
		"GET /ui/{$}":                         (*pageRequest).showOverview,
		"GET /ui/machines":                    (*pageRequest).showMachines,
		"GET /ui/machines/{ref}":              (*pageRequest).showMachine,
		"GET /ui/machines/{ref}/edit":         (*pageRequest).editMachine,
		"POST /ui/machines/{ref}/edit":        (*pageRequest).editMachine,
		"GET /ui/add":                         (*pageRequest).editMachine,
		"POST /ui/add":                        (*pageRequest).editMachine,
		"GET /ui/actions/{action}":            (*pageRequest).serveAction,
		"POST /ui/actions/{action}":           func(pr *pageRequest) error { return pr.confirmOnce((*pageRequest).serveAction) },
		"GET /ui/racks":                       listPage("racks", "Racks", (*pageRequest).showRacks),
		"GET /ui/nodes":                       listPage("nodes", "Nodes", (*pageRequest).showNodes),
		"GET /ui/pools":                       (*pageRequest).showPools,
		"POST /ui/pools/{ref}/{verb}":         (*pageRequest).changePool,
		"GET /ui/addresses":                   listPage("addresses", "Addresses", (*pageRequest).showAddresses),
		"POST /ui/address-pools/{ref}/{verb}": (*pageRequest).changeAddressPool,
		"GET /ui/rolls":                       (*pageRequest).showRolls,
		"GET /ui/rolls/{ref}":                 (*pageRequest).showRoll,
		"GET /ui/changes":                     (*pageRequest).showChanges,
		"GET /ui/changes/{ref}":               (*pageRequest).showChange,
		"GET /ui/changes/{ref}/undo":          (*pageRequest).undo,
		"POST /ui/changes/{ref}/undo":         func(pr *pageRequest) error { return pr.confirmOnce((*pageRequest).undo) },
		"GET /ui/access":                      (*pageRequest).showAccess,
		"GET /ui/import":                      (*pageRequest).importFile,
		"POST /ui/import":                     (*pageRequest).importFile,
		"GET /ui/":                            func(*pageRequest) error { return errNoSuchPage },
	} {
		mux.Handle(pattern, c.signedIn(serve))
	}
	return mux
}

var errNoSuchPage = refusal.New(refusal.NotFound, "there is no such page")
