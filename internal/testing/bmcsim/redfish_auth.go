package bmcsim

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// SessionsPath is where a Redfish opens sessions, unless its Auth says otherwise.
const SessionsPath = "/redfish/v1/SessionService/Sessions"

// Auth configures how a Redfish authenticates clients. The zero value accepts both Basic authentication and sessions.
type Auth struct {
	// NoBasic refuses Basic authentication, even with the right password.
	NoBasic bool
	// Password and SessionsPath replace the constants of those names.
	Password, SessionsPath string
	// LoginStatus and LogoutStatus make every request to open or close a session fail with that status.
	LoginStatus, LogoutStatus int
	// Announce writes the reply to a login, once the session is open and its token is in the header.
	// By default the session's path is sent as the Location.
	Announce func(w http.ResponseWriter, session string)
}

// SetAuth changes how the BMC authenticates clients.
func (r *Redfish) SetAuth(auth Auth) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.auth = auth
}

// OpenSessions counts the sessions that have not been closed.
func (r *Redfish) OpenSessions() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.sessions)
}

// ExpireSessions ends every session, as a timeout or a restart does.
func (r *Redfish) ExpireSessions() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.sessions)
}

func (a Auth) accepts(username, password string) bool {
	return username == Username && password == cmp.Or(a.Password, Password)
}

// authenticate checks a request's password or session token. It counts a refused password in Refusals.
func (r *Redfish) authenticate(req *http.Request) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	username, password, basic := req.BasicAuth()
	if !basic {
		return r.sessions[req.Header.Get("X-Auth-Token")] != ""
	}
	if r.auth.NoBasic || !r.auth.accepts(username, password) {
		r.Refusals.Add(1)
		return false
	}
	return true
}

func (r *Redfish) logIn(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	auth := r.auth
	r.mu.Unlock()
	var given map[string]string // not a struct, which would ignore the letter case of the keys, unlike real BMCs
	err := json.NewDecoder(req.Body).Decode(&given)
	switch {
	case req.URL.Path != cmp.Or(auth.SessionsPath, SessionsPath):
		http.NotFound(w, req)
	case auth.LoginStatus != 0:
		w.WriteHeader(auth.LoginStatus)
	case err != nil || !strings.HasPrefix(req.Header.Get("Content-Type"), "application/json"):
		w.WriteHeader(http.StatusBadRequest)
	case !auth.accepts(given["UserName"], given["Password"]):
		r.Refusals.Add(1)
		http.Error(w, fmt.Sprint("who is ", given), http.StatusUnauthorized)
	default:
		token, session := rand.Text(), fmt.Sprint(req.URL.Path, "/", r.Logins.Add(1))
		r.mu.Lock()
		r.sessions[token] = session
		r.mu.Unlock()
		w.Header().Set("X-Auth-Token", token)
		if auth.Announce != nil {
			auth.Announce(w, session)
			return
		}
		w.Header().Set("Location", session)
		w.WriteHeader(http.StatusCreated)
	}
}

func (r *Redfish) logOut(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	token := req.Header.Get("X-Auth-Token")
	switch {
	case r.sessions[token] != req.URL.Path:
		w.WriteHeader(http.StatusUnauthorized)
	case r.auth.LogoutStatus != 0:
		w.WriteHeader(r.auth.LogoutStatus)
	default:
		delete(r.sessions, token)
		w.WriteHeader(http.StatusNoContent)
	}
}
