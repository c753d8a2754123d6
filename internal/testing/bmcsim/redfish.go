// Package bmcsim runs BMCs on loopback for tests: OpenIPMI's simulator, and a Redfish server.
package bmcsim

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
)

// The one account of every BMC.
const (
	Username = "monitor"
	Password = "hunter2"
)

// A Redfish is a BMC with a self-signed certificate.
type Redfish struct {
	*httptest.Server
	// Requests counts them all, and Hanging those that wait now.
	Requests, Hanging atomic.Int32

	mu      sync.Mutex
	replies map[string]string
}

// Replies that are not a body.
const (
	Hang       = "hang"
	RedirectTo = "redirect to "
)

// NewRedfish starts a BMC with nothing but its service root. A nil config means plain HTTP.
func NewRedfish(t testing.TB, config *tls.Config) *Redfish {
	r := &Redfish{replies: map[string]string{"/redfish/v1/": `{"Systems": {"@odata.id": "/redfish/v1/Systems"}}`}}
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method != http.MethodGet {
			t.Errorf("the BMC was sent %s %s", req.Method, req.URL)
		}
		r.serve(w, req)
	}))
	r.Config.ErrorLog = log.New(io.Discard, "", 0)
	if r.TLS = config; config != nil {
		r.StartTLS()
	} else {
		r.Start()
	}
	t.Cleanup(func() {
		_ = r.Listener.Close() // or a new request could hang, and Close with it
		r.CloseClientConnections()
		r.Close()
	})
	return r
}

func (r *Redfish) serve(w http.ResponseWriter, req *http.Request) {
	r.Requests.Add(1)
	r.mu.Lock()
	reply, known := r.replies[req.URL.Path]
	r.mu.Unlock()
	var target string
	if user, password, _ := req.BasicAuth(); req.URL.Path != "/redfish/v1/" && (user != Username || password != Password) {
		http.Error(w, "who is "+user+":"+password, http.StatusUnauthorized)
	} else if !known {
		http.NotFound(w, req)
	} else if reply == Hang {
		r.Hanging.Add(1)
		defer r.Hanging.Add(-1)
		<-req.Context().Done()
	} else if n, _ := fmt.Sscanf(reply, RedirectTo+"%s", &target); n == 1 {
		http.Redirect(w, req, target, http.StatusPermanentRedirect)
	} else {
		_, _ = io.WriteString(w, reply)
	}
}

// Set gives paths their replies, in pairs.
func (r *Redfish) Set(pairs ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := 0; i < len(pairs); i += 2 {
		r.replies[pairs[i]] = pairs[i+1]
	}
}

// SetSystem makes it a BMC of one system.
func (r *Redfish) SetSystem(powerState, uuid string) {
	r.Set("/redfish/v1/Systems", `{"Members": [{"@odata.id": "/redfish/v1/Systems/1"}]}`,
		"/redfish/v1/Systems/1", fmt.Sprintf(`{"PowerState": %q, "UUID": %q}`, powerState, uuid))
}

// Address is its host and port.
func (r *Redfish) Address() string { return r.Listener.Addr().String() }

// Fingerprint is its certificate's SHA-256.
func (r *Redfish) Fingerprint() string { return fmt.Sprintf("%x", sha256.Sum256(r.Certificate().Raw)) }
