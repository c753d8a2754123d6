// Package netboxsim simulates the parts of NetBox's REST API that muster reads, on loopback. It follows the source of
// NetBox 3.7, 4.6 and 4.7: their serializers, paging, tokens and filters.
package netboxsim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The tokens that it accepts. Only version 4 knows the second kind.
const (
	TokenV1 = "0123456789abcdef0123456789abcdef01234567"
	TokenV2 = "nbt_simulatedKey.0123456789abcdefghijABCDEFGHIJ0123456789"
)

// A Machine is a device, or with Virtual a virtual machine.
type Machine struct {
	ID                                int
	Virtual                           bool
	Name, Status, Role, Site, Cluster string
	Type, Serial, Rack                string
	Position                          float64
	IPv4, IPv6, OutOfBandIP           string
	MACs                              []string
	// ManagementMAC is that of an interface that is only for management.
	ManagementMAC string
	Tags          []string
	CustomFields  map[string]any
	// Interfaces come before those that MACs and ManagementMAC stand for.
	Interfaces []Interface
}

// An Interface names others of its machine as its Parent, Bridge and LAG.
type Interface struct {
	// Type is a physical one if it is empty. A virtual machine's interfaces show none.
	Name, Type, MAC     string
	Parent, Bridge, LAG string
	Addresses           int
	ManagementOnly      bool
}

// A Selection is the value of a custom field that has a list of choices.
type Selection string

// A Server is safe for concurrent use.
type Server struct {
	*httptest.Server
	version string

	mu    sync.Mutex
	state State
}

// State is what a Server has, and how it misbehaves.
type State struct {
	Machines []*Machine
	// Regions has each site's region, by their slugs.
	Regions map[string]string
	// ClusterRegions has the region that is each cluster's scope, or "". Version 3.7 has no scopes.
	ClusterRegions map[string]string
	// ProxyPageSize is the most objects that NetBox delivers before its proxy answers 504. Zero is no limit.
	ProxyPageSize int
	// ContextsSent counts the machines that were sent with their config context.
	ContextsSent int
	// Forbidden has the paths that the token has no permission for.
	Forbidden []string
	// MaxPageSize is NetBox's setting of that name.
	MaxPageSize int
	// Hidden has the paths, such as dcim/interfaces, whose objects the token's permissions leave out.
	Hidden []string
	// Intercept may answer a request in the server's place, or change it. It reports whether it has answered.
	Intercept func(http.ResponseWriter, *http.Request) bool
}

// Start serves version "3.7", "4.6" or "4.7" over TLS, with a certificate of its own.
func Start(version string) *Server {
	s := &Server{version: version, state: State{MaxPageSize: 1000, Regions: map[string]string{}}}
	s.Server = httptest.NewTLSServer(http.HandlerFunc(s.serve))
	return s
}

// Edit changes the state between two requests.
func (s *Server) Edit(edit func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.state)
}

func (s *Server) isVersion4() bool { return s.version != "3.7" }

type object = map[string]any

func answer(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails if the client has gone
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.Intercept != nil && s.state.Intercept(w, r) {
		return
	}
	w.Header().Set("API-Version", s.version)
	if given := r.Header.Get("Authorization"); given != "Token "+TokenV1 && (given != "Bearer "+TokenV2 || !s.isVersion4()) && r.URL.Path != "/api/" {
		answer(w, http.StatusForbidden, object{"detail": "Invalid token"})
		return
	}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	var e endpoint
	if len(parts) >= 3 && len(parts) <= 4 && parts[0] == "api" {
		e = s.endpoint(parts[1] + "/" + parts[2])
	}
	switch {
	case r.URL.Path == "/api/":
		answer(w, http.StatusOK, object{})
	case e.filters == nil:
		http.Error(w, "<html>Page Not Found</html>", http.StatusNotFound)
	case slices.Contains(s.state.Forbidden, parts[1]+"/"+parts[2]):
		answer(w, http.StatusForbidden, object{"detail": "You do not have permission to perform this action."})
	case len(parts) == 3:
		s.serveList(w, r, e)
	default:
		if i := slices.IndexFunc(e.rows, func(x row) bool { return strconv.Itoa(x.id) == parts[3] }); i >= 0 {
			answer(w, http.StatusOK, s.selectFields(e.rows[i].render(), r.URL.Query()))
		} else {
			answer(w, http.StatusNotFound, object{"detail": "Not found."})
		}
	}
}

// An endpoint is one list.
type endpoint struct {
	rows []row
	// filters has the names that it knows.
	filters []string
}

type row struct {
	id int
	// name gives the order without the parameter ordering.
	name   string
	render func() object
	// values returns what a filter compares.
	values func(filter string) []string
}

func (s *Server) serveList(w http.ResponseWriter, r *http.Request, e endpoint) {
	query := r.URL.Query()
	for key, wanted := range query {
		name, lookup, _ := strings.Cut(key, "__")
		if key == "status" && !slices.Contains(statuses, wanted[0]) {
			answer(w, http.StatusBadRequest, object{key: []string{"Select a valid choice. " + wanted[0] + " is not one of the available choices."}})
			return
		}
		isBoolean := wanted[0] == "true" || wanted[0] == "false"
		switch {
		case key == "id__gt":
			after, _ := strconv.Atoi(wanted[0])
			e.rows = slices.DeleteFunc(e.rows, func(x row) bool { return x.id <= after })
		case !slices.Contains(e.filters, name) || lookup != "" && lookup != "n" || name == "has_primary_ip" && !isBoolean: // ignored
		default:
			isWanted := func(value string) bool { return slices.Contains(wanted, value) }
			e.rows = slices.DeleteFunc(e.rows, func(x row) bool { return slices.ContainsFunc(x.values(name), isWanted) == (lookup == "n") })
		}
	}
	slices.SortFunc(e.rows, func(a, b row) int {
		if query.Get("ordering") == "id" {
			return a.id - b.id
		}
		return cmp.Or(strings.Compare(a.name, b.name), a.id-b.id)
	})

	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil {
		limit = 50
	}
	limit = min(cmp.Or(limit, s.state.MaxPageSize), s.state.MaxPageSize)
	offset, _ := strconv.Atoi(query.Get("offset"))
	if s.state.ProxyPageSize > 0 && min(limit, len(e.rows)-offset) > s.state.ProxyPageSize {
		http.Error(w, "<html>504 Gateway Time-out</html>", http.StatusGatewayTimeout)
		return
	}
	page := object{"count": len(e.rows), "next": nil, "previous": nil}
	if offset+limit < len(e.rows) {
		query.Set("limit", strconv.Itoa(limit))
		query.Set("offset", strconv.Itoa(offset+limit))
		page["next"] = fmt.Sprintf("%s%s?%s", s.URL, r.URL.Path, query.Encode())
	}
	results := []object{}
	for _, x := range e.rows[min(offset, len(e.rows)):min(offset+limit, len(e.rows))] {
		results = append(results, s.selectFields(x.render(), query))
	}
	page["results"] = results
	answer(w, http.StatusOK, page)
}

// selectFields removes what a request does not want, if this version understands how it says so.
func (s *Server) selectFields(o object, query url.Values) object {
	if query.Has("brief") || s.version != "4.7" && query.Get("exclude") == "config_context" {
		delete(o, "config_context")
	}
	lists := func(parameter, key string) bool {
		return slices.Contains(strings.Split(query.Get(parameter), ","), key)
	}
	switch {
	case !s.isVersion4():
	case query.Has("fields"):
		maps.DeleteFunc(o, func(key string, _ any) bool { return !lists("fields", key) })
	default:
		maps.DeleteFunc(o, func(key string, _ any) bool { return lists("omit", key) })
	}
	if o["config_context"] != nil {
		s.state.ContextsSent++
	}
	return o
}
