// Package bmcsim runs BMCs on loopback for tests: OpenIPMI's simulator, pyghmi's BMC, and a Redfish server.
package bmcsim

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// Every simulated BMC has this one account.
const (
	Username = "monitor"
	Password = "hunter2"
)

const rootPath = "/redfish/v1/"

// A Redfish is a simulated Redfish BMC. With TLS, its certificate is self-signed.
type Redfish struct {
	*httptest.Server
	// Requests counts all requests. Hanging counts the requests that are blocked by a Hang reply right now.
	Requests, Hanging atomic.Int32
	// Refusals counts refused passwords, as a real BMC does to decide when to lock an account. Logins counts all the
	// sessions that were ever opened.
	Refusals, Logins atomic.Int32

	machine atomic.Pointer[Machine]

	mu       sync.Mutex
	replies  map[string]string
	once     map[string]string
	auth     Auth
	quirks   Quirks
	sessions map[string]string // the path of each open session, by its token
}

// These are special replies for Set and SetOnce. Append a URL to RedirectTo, and an HTTP status code to Status, which a
// space and a body may follow. Any other reply is sent as the body.
const (
	Hang       = "hang"
	RedirectTo = "redirect to "
	Status     = "status "
)

// An Owner is a test, or a program that has no testing.T.
type Owner interface {
	Errorf(format string, args ...any)
	Cleanup(func())
}

// NewRedfish starts a BMC with nothing but its service root. A nil config means plain HTTP.
func NewRedfish(t Owner, config *tls.Config) *Redfish {
	r := &Redfish{replies: map[string]string{}, once: map[string]string{}, sessions: map[string]string{}}
	r.Set(rootPath, `{"Systems": {"@odata.id": "/redfish/v1/Systems"},
		"Links": {"Sessions": {"@odata.id": "`+SessionsPath+`"}}}`)
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.Requests.Add(1)
		switch {
		case req.Method == http.MethodGet:
			r.get(w, req)
		case req.Method == http.MethodPost && path.Base(req.URL.Path) == "Sessions":
			r.logIn(w, req)
		case req.Method == http.MethodDelete && path.Base(path.Dir(req.URL.Path)) == "Sessions":
			r.logOut(w, req)
		case machineOf(req) != nil:
			r.control(w, req)
		default:
			t.Errorf("the BMC was sent %s %s", req.Method, req.URL)
		}
	}))
	r.Config.ErrorLog = log.New(io.Discard, "", 0)
	r.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, machineKey{}, r.machine.Load())
	}
	r.TLS = config
	if config != nil {
		r.StartTLS()
	} else {
		r.Start()
	}
	t.Cleanup(func() {
		_ = r.Listener.Close() // otherwise a new request could hang, and block r.Close
		r.CloseClientConnections()
		r.Close()
	})
	return r
}

func (r *Redfish) get(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path != rootPath {
		accepted := r.authenticate(req)
		if !accepted {
			// The body repeats the password, so that tests notice if muster shows an error's body.
			user, password, _ := req.BasicAuth()
			http.Error(w, "who is "+user+":"+password, http.StatusUnauthorized)
			return
		}
	}
	reply, known := r.nextReply(req.URL.RequestURI())
	switch {
	case known:
		r.answer(w, req, reply)
	case machineOf(req) != nil:
		r.describe(w, req)
	default:
		http.NotFound(w, req)
	}
}

func (r *Redfish) answer(w http.ResponseWriter, req *http.Request, reply string) {
	switch {
	case reply == Hang:
		r.Hanging.Add(1)
		defer r.Hanging.Add(-1)
		<-req.Context().Done()
	case strings.HasPrefix(reply, RedirectTo):
		http.Redirect(w, req, strings.TrimPrefix(reply, RedirectTo), http.StatusPermanentRedirect)
	case strings.HasPrefix(reply, Status):
		digits, body, _ := strings.Cut(strings.TrimPrefix(reply, Status), " ")
		code, _ := strconv.Atoi(digits)
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	default:
		_, _ = io.WriteString(w, reply)
	}
}

func (r *Redfish) nextReply(uri string) (reply string, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	reply, known = r.once[uri]
	delete(r.once, uri)
	if !known {
		reply, known = r.replies[uri]
	}
	return reply, known
}

// SetOnce overrides the reply for a path, for the next request only.
func (r *Redfish) SetOnce(uri, reply string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.once[uri] = reply
}

// Set takes pairs of a path and the reply for that path. A path may have a query.
func (r *Redfish) Set(pairs ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := 0; i < len(pairs); i += 2 {
		r.replies[pairs[i]] = pairs[i+1]
	}
}

// SetSystem gives the BMC exactly one system, with this power state and UUID.
func (r *Redfish) SetSystem(powerState, uuid string) {
	r.Set("/redfish/v1/Systems", `{"Members": [{"@odata.id": "/redfish/v1/Systems/1"}]}`,
		"/redfish/v1/Systems/1", fmt.Sprintf(`{"PowerState": %q, "UUID": %q}`, powerState, uuid))
}

// Address returns the BMC's host and port.
func (r *Redfish) Address() string { return r.Listener.Addr().String() }

// Fingerprint returns the SHA-256 of the BMC's certificate, in hex.
func (r *Redfish) Fingerprint() string { return fmt.Sprintf("%x", sha256.Sum256(r.Certificate().Raw)) }
