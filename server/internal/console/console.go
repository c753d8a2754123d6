// Package console serves the web console. It holds no rule: each page reads, and each action writes, through the
// gate and the same handlers as the API.
//
// Pages are rendered here, and every action is a plain form. The one script keeps a page up to date: when the
// daemon says that something has changed, it fetches the page again and applies the difference.
package console

import (
	"embed"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/api/refusal"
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
	// Timeout is for each call.
	Timeout time.Duration
}

type console struct {
	Config
	methods map[string]rpc.Method
	// reading is full while an uploaded file is being imported, so that there is one in memory at a time.
	reading chan struct{}
	// confirming has the id of each change that is being made, with a channel that closes when it is done.
	confirming sync.Map
}

// New serves the console under /ui/, and passes every other request on.
func New(cfg Config, api http.Handler) http.Handler {
	c := &console{Config: cfg, methods: map[string]rpc.Method{}, reading: make(chan struct{}, 1)}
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

// routes has every page. A GET never changes anything.
func (c *console) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /ui/static/{file}", http.StripPrefix("/ui", http.FileServerFS(files)))
	mux.Handle("GET /ui/sign-in", c.public((*visit).showSignIn))
	mux.Handle("POST /ui/sign-in", c.public((*visit).signIn))
	mux.Handle("POST /ui/sign-out", c.public((*visit).signOut))
	mux.Handle("GET /ui/events", c.public((*visit).sendEvents))
	for pattern, serve := range map[string]func(*visit) error{
		"GET /ui/{$}":                         (*visit).showOverview,
		"GET /ui/machines":                    (*visit).showMachines,
		"GET /ui/machines/{ref}":              (*visit).showMachine,
		"GET /ui/machines/{ref}/edit":         (*visit).editMachine,
		"POST /ui/machines/{ref}/edit":        (*visit).editMachine,
		"GET /ui/add":                         (*visit).editMachine,
		"POST /ui/add":                        (*visit).editMachine,
		"GET /ui/actions/{action}":            (*visit).act,
		"POST /ui/actions/{action}":           (*visit).act,
		"GET /ui/racks":                       (*visit).showRacks,
		"GET /ui/nodes":                       (*visit).showNodes,
		"GET /ui/pools":                       (*visit).showPools,
		"POST /ui/pools/{ref}/{verb}":         (*visit).changePool,
		"GET /ui/addresses":                   (*visit).showAddresses,
		"POST /ui/address-pools/{ref}/{verb}": (*visit).changeAddressPool,
		"GET /ui/changes":                     (*visit).showChanges,
		"GET /ui/changes/{ref}":               (*visit).showChange,
		"GET /ui/changes/{ref}/undo":          (*visit).undo,
		"POST /ui/changes/{ref}/undo":         (*visit).undo,
		"GET /ui/import":                      (*visit).showImport,
		"POST /ui/import":                     (*visit).importFile,
		"GET /ui/":                            func(*visit) error { return errNoSuchPage },
	} {
		mux.Handle(pattern, c.signedIn(serve))
	}
	return mux
}

var errNoSuchPage = refusal.New(refusal.NotFound, "there is no such page")
