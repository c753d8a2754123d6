package session

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/text/atomicfile"
	"github.com/muster-ccm/muster/internal/text/bounded"
)

// muster login keeps one connection for each daemon, with the session's secret as its token. The latest comes first.

func loginsFile() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "muster", "logins.json"), err
}

// readLogins finds none for a user who has no home, or who may not read it.
func readLogins() (logins []client.Config, _ error) {
	path, err := loginsFile()
	var data []byte
	if err == nil {
		data, _ = bounded.Settings.ReadFile(path)
	}
	if len(data) > 0 && json.Unmarshal(data, &logins) != nil {
		return nil, fmt.Errorf("%s is damaged; delete it, and run muster login", path)
	}
	return logins, nil
}

// HasLogin reports whether muster login has kept a session for any daemon.
func HasLogin() bool {
	logins, _ := readLogins()
	return len(logins) > 0
}

// isFor reports whether a login's secret may be sent to all of some servers.
func isFor(login client.Config, servers []string) bool {
	withPort := func(server string) string {
		if _, _, err := net.SplitHostPort(server); err != nil {
			return net.JoinHostPort(HostOf(server), "7440")
		}
		return server
	}
	for _, server := range servers {
		if !slices.ContainsFunc(login.Servers, func(own string) bool { return withPort(own) == withPort(server) }) {
			return false
		}
	}
	return true
}

// useLogin completes the settings from the login for their servers, or from the latest if they name none.
func (s *clientSettings) useLogin() error {
	logins, err := readLogins()
	i := slices.IndexFunc(logins, func(login client.Config) bool { return isFor(login, s.Servers) })
	if i < 0 {
		return err
	}
	login := logins[i]
	s.Token, s.TokenFile, s.credential = login.Token, "", FromLogin
	if len(s.Servers) == 0 {
		s.Servers = login.Servers
	}
	if s.CA+s.CAFile+s.CAHash == "" {
		s.CA, s.CAFile, s.CAHash = login.CA, login.CAFile, login.CAHash
	}
	if s.ServerName == "" {
		s.ServerName = login.ServerName
	}
	return nil
}

// SaveLogin keeps a session's secret for this connection, in place of any other. An empty secret only removes that.
func (s *Session) SaveLogin(secret string) error {
	logins, err := readLogins()
	if err != nil {
		return err
	}
	logins = slices.DeleteFunc(logins, func(old client.Config) bool { return isFor(old, s.Config.Servers) })
	if secret != "" {
		login := s.Config
		login.Token, login.TokenFile = secret, ""
		if login.CAFile != "" {
			login.CAFile, err = filepath.Abs(login.CAFile)
		}
		if err != nil {
			return err
		}
		logins = slices.Insert(logins, 0, login)
	}
	path, err := loginsFile()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	data, err := json.MarshalIndent(logins, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data, 0o600)
}
