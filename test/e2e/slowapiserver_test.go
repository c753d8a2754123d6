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
	next sync.Map // "METHOD PATH" → *heldRequest

	mu     sync.Mutex
	writes map[string][]string // "METHOD PATH", by Node name
}

type heldRequest struct {
	arrived, answered atomic.Bool
	released          chan struct{}
}

func (w *world) startShimBehindSlowAPIServer(config string) (*shim, *slowAPIServer) {
	w.Helper()
	admin, err := clientcmd.BuildConfigFromFlags("", w.cluster.Kubeconfig)
	must(w, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: w.cluster.Address()})
	proxy.Transport, err = rest.TransportFor(admin)
	must(w, err)

	slow := &slowAPIServer{writes: map[string][]string{}}
	proxy.ModifyResponse = slow.noteWrite
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		if held := slow.take(req); held != nil {
			held.arrived.Store(true)
			defer held.answered.Store(true)
			select {
			case <-held.released:
			case <-w.Context().Done():
			}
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

func (s *slowAPIServer) noteWrite(resp *http.Response) error {
	path, isNode := strings.CutPrefix(resp.Request.URL.Path, "/api/v1/nodes/")
	if isNode && resp.Request.Method != http.MethodGet && resp.StatusCode == http.StatusOK {
		name, _, _ := strings.Cut(path, "/")
		s.mu.Lock()
		defer s.mu.Unlock()
		s.writes[name] = append(s.writes[name], resp.Request.Method+" "+path)
	}
	return nil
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

func (s *slowAPIServer) take(req *http.Request) *heldRequest {
	if !strings.HasSuffix(req.UserAgent(), "/node-controller") {
		return nil
	}
	value, _ := s.next.LoadAndDelete(req.Method + " " + req.URL.Path)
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
