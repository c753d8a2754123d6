package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// A slowAPIServer stands between a shim and the real API server. It holds up chosen
// requests of upstream's controllers, so that a test can act in the middle of their work.
// It also notes each write to a Node that the API server accepts, even one that changes nothing.
type slowAPIServer struct {
	next    sync.Map // "METHOD PATH" → *heldRequest
	failing sync.Map // "METHOD PATH" of upstream's requests that get an error → *atomic.Bool, set once one has

	mu     sync.Mutex
	writes map[string][]string // "METHOD PATH", by Node name
}

type heldRequest struct {
	arrived, answered atomic.Bool
	released          chan struct{}
}

func (h *heldRequest) wait(w *world) {
	h.arrived.Store(true)
	select {
	case <-h.released:
	case <-w.Context().Done():
	}
}

// answerTo goes before a method, to hold up the API server's answer and not the request.
const answerTo = "answer to "

func fromUpstream(req *http.Request) bool {
	return strings.HasSuffix(req.UserAgent(), "/node-controller")
}

func (w *world) startShimBehindSlowAPIServer(config string) (*shim, *slowAPIServer) {
	w.Helper()
	admin, err := clientcmd.BuildConfigFromFlags("", w.cluster.Kubeconfig)
	must(w, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: w.cluster.Address()})
	proxy.Transport, err = rest.TransportFor(admin)
	must(w, err)

	slow := &slowAPIServer{writes: map[string][]string{}}
	proxy.ModifyResponse = func(resp *http.Response) error {
		slow.noteWrite(resp)
		if held := slow.take(answerTo+resp.Request.Method, resp.Request); held != nil {
			held.wait(w)
			held.answered.Store(true)
		}
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		if arrived, fails := slow.failing.Load(req.Method + " " + req.URL.Path); fails && fromUpstream(req) {
			arrived.(*atomic.Bool).Store(true)
			http.Error(out, "busy", http.StatusServiceUnavailable)
			return
		}
		if held := slow.take(req.Method, req); held != nil {
			defer held.answered.Store(true)
			held.wait(w)
		}
		proxy.ServeHTTP(out, req)
	}))
	w.Cleanup(server.Close)

	kubeconfig, err := w.rig.WriteFile("kubeconfig", fmt.Appendf(nil, `{"current-context": "slow",
		"clusters": [{"name": "slow", "cluster": {"server": %q}}],
		"contexts": [{"name": "slow", "context": {"cluster": "slow"}}]}`, server.URL))
	must(w, err)
	s := w.startShim(config, "--kubeconfig="+kubeconfig, "--leader-elect=false")
	w.Cleanup(s.Kill) // its watches would keep the server from closing
	return s, slow
}

func (s *slowAPIServer) noteWrite(resp *http.Response) {
	path, isNode := strings.CutPrefix(resp.Request.URL.Path, "/api/v1/nodes/")
	if isNode && resp.Request.Method != http.MethodGet && resp.StatusCode == http.StatusOK {
		name, _, _ := strings.Cut(path, "/")
		s.mu.Lock()
		defer s.mu.Unlock()
		s.writes[name] = append(s.writes[name], resp.Request.Method+" "+path)
	}
}

func (s *slowAPIServer) writesTo(name string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(slices.Values(s.writes[name]))
}

// hold holds up upstream's next such request. The path is one below /api/v1/nodes/.
func (s *slowAPIServer) hold(method, path string) *heldRequest {
	held := &heldRequest{released: make(chan struct{})}
	s.next.Store(method+" /api/v1/nodes/"+path, held)
	return held
}

func (s *slowAPIServer) take(method string, req *http.Request) *heldRequest {
	if !fromUpstream(req) {
		return nil
	}
	value, _ := s.next.LoadAndDelete(method + " " + req.URL.Path)
	held, _ := value.(*heldRequest)
	return held
}

// during waits for a held request, calls act, and then lets the API server answer the request.
func (w *world) during(held *heldRequest, act func()) {
	w.Helper()
	w.await(func() error { return unless(held.arrived.Load(), "upstream never sent the request") })
	act()
	close(held.released)
	w.await(func() error { return unless(held.answered.Load(), "the request was never answered") })
}
