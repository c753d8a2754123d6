package bmc

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/decode"
	"github.com/muster-ccm/muster/internal/text/reload"
	"github.com/muster-ccm/muster/internal/text/strictyaml"
)

// An entry is one name's settings in the file.
type entry struct {
	Username           string   `yaml:"username"`
	Password           string   `yaml:"password"`
	PasswordFile       string   `yaml:"passwordFile"`
	Hosts              []string `yaml:"hosts"`
	CAFile             string   `yaml:"caFile"`
	Fingerprints       []string `yaml:"fingerprints"`
	InsecureSkipVerify bool     `yaml:"insecureSkipVerify"`
	LegacyCiphers      bool     `yaml:"legacyCiphers"`
}

// A credential is an entry, checked and with its files read.
type credential struct {
	entry
	hosts hosts
	roots *x509.CertPool
	// version changes with anything that could make a refused probe succeed.
	version [sha256.Size]byte
}

// A keyring follows the credentials file.
type keyring struct {
	file *reload.Value[map[string]*credential] // nil if the daemon has no such file
}

// keyringMaxAge is how long the files' content is used before they are read again.
const keyringMaxAge = time.Second

func openKeyring(path string, log *slog.Logger) (*keyring, error) {
	if path == "" {
		return new(keyring), nil
	}
	read := func(last map[string]*credential) (map[string]*credential, error) {
		all, err := readCredentials(path)
		same := func(a, b *credential) bool { return a.version == b.version }
		if err == nil && last != nil && !maps.EqualFunc(last, all, same) {
			log.Info("reloaded the BMC credentials", "file", path)
		}
		return all, err
	}
	file, err := reload.New(keyringMaxAge, read, func(err error) {
		log.Warn("the new BMC credentials are unusable, so the old ones stay", "file", path, "error", err)
	})
	return &keyring{file}, err
}

// get keeps to the last good content while a file is broken or half replaced.
func (k *keyring) get(name string) (*credential, error) {
	if k.file == nil {
		return nil, errors.New("the daemon runs without --bmc-credentials; give it that file")
	}
	all, err := k.file.Get()
	switch {
	case all[name] != nil:
		return all[name], nil
	case err != nil:
		return nil, fmt.Errorf("the daemon has no credentials named %s, and its --bmc-credentials has an error; see its log", name)
	default:
		return nil, fmt.Errorf("the daemon has no credentials named %s; correct the record, or add them to its --bmc-credentials", name)
	}
}

func readCredentials(path string) (map[string]*credential, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	root, err := strictyaml.Document(data)
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, errors.New("must map names to settings, such as fra: {username: …, password: …, hosts: […]}")
	}

	all := map[string]*credential{}
	var bad refusal.Fields
	for pair := range slices.Chunk(root.Content, 2) {
		name, c, before := pair[0].Value, new(credential), len(bad)
		if name == "" || len(content.IsLabelValue(name)) > 0 || all[name] != nil {
			bad.Add(fmt.Sprint("line ", pair[0].Line), "a name must be unique, and of letters, digits, '-', '_' and '.'")
		} else {
			strictyaml.Read(&bad, name, pair[1], &c.entry)
		}
		if len(bad) == before {
			c.complete(&bad, name, filepath.Dir(path))
		}
		all[name] = c
	}
	return all, bad.Err(refusal.Invalid)
}

func (c *credential) complete(bad *refusal.Fields, name, dir string) {
	read := func(key, file string) []byte {
		if !filepath.IsAbs(file) {
			file = filepath.Join(dir, file)
		}
		data, err := os.ReadFile(file)
		if err != nil {
			bad.Add(name+"."+key, "cannot be read: %v", errors.Unwrap(err)) // the path might be a misplaced password
		}
		return data
	}

	if c.Username == "" {
		bad.Add(name+".username", "is required")
	}
	if (c.Password == "") == (c.PasswordFile == "") {
		bad.Add(name+".password", "give either it or passwordFile")
	} else if c.PasswordFile != "" {
		data := read("passwordFile", c.PasswordFile)
		c.Password = strings.TrimRight(string(decode.Text(data, decode.UTF8)), "\r\n")
		if data != nil && (c.Password == "" || strings.ContainsAny(c.Password, "\n\x00")) {
			bad.Add(name+".passwordFile", "must hold the password alone, on one line, in UTF-8")
		}
	}

	if len(c.Hosts) == 0 {
		bad.Add(name+".hosts", "is required; list the CIDRs and names that the password may be sent to")
	}
	for i, host := range c.Hosts {
		if !c.hosts.add(host) {
			bad.Add(fmt.Sprintf("%s.hosts[%d]", name, i), "%s is not like 192.0.2.0/24, 192.0.2.9 or *.bmc.example.com", refusal.Quote(host))
		}
	}

	var ca []byte
	if c.CAFile != "" {
		c.roots = x509.NewCertPool()
		ca = read("caFile", c.CAFile)
		if ca != nil && !c.roots.AppendCertsFromPEM(ca) {
			bad.Add(name+".caFile", "holds no PEM certificate")
		}
	}
	for i, given := range c.Fingerprints {
		c.Fingerprints[i] = strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(given), "sha256:"), ":", "")
		if sum, err := hex.DecodeString(c.Fingerprints[i]); err != nil || len(sum) != sha256.Size {
			bad.Add(fmt.Sprintf("%s.fingerprints[%d]", name, i), "must be a certificate's SHA-256, as 64 hex digits")
		}
	}
	if c.InsecureSkipVerify && c.insistsOnTLS() {
		bad.Add(name+".insecureSkipVerify", "is set beside caFile or fingerprints; keep one")
	}
	c.version = sha256.Sum256(fmt.Appendf(nil, "%#v %s", c.entry, ca))
}

func (c *credential) insistsOnTLS() bool { return c.CAFile != "" || len(c.Fingerprints) > 0 }
