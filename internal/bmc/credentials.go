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

// A credentialConfig is one named entry of the credentials file.
type credentialConfig struct {
	Username           string   `yaml:"username"`
	Password           string   `yaml:"password"`
	PasswordFile       string   `yaml:"passwordFile"`
	Hosts              []string `yaml:"hosts"`
	CAFile             string   `yaml:"caFile"`
	Fingerprints       []string `yaml:"fingerprints"`
	InsecureSkipVerify bool     `yaml:"insecureSkipVerify"`
	LegacyCiphers      bool     `yaml:"legacyCiphers"`
	Control            bool     `yaml:"control"`
}

// A credential is a credentialConfig that has been validated, and whose files have been read.
type credential struct {
	credentialConfig
	hosts hosts
	roots *x509.CertPool
	// version is a hash of the settings and the CA file. It changes with any edit that could make a refused probe
	// succeed.
	version [sha256.Size]byte
}

// A keyring holds the credentials from the --bmc-credentials file, and reloads them when the file changes.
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
		log.Warn("the new BMC credentials are unusable; still using the old ones", "file", path, "error", err)
	})
	return &keyring{file}, err
}

// get returns the credential with a name. While a file is invalid or only partly written, get uses the last valid
// content.
func (k *keyring) get(name string) (*credential, error) {
	if k.file == nil {
		return nil, errors.New("the daemon runs without --bmc-credentials; give it that file")
	}
	all, err := k.file.Get()
	switch {
	case all[name] != nil:
		return all[name], nil
	case err != nil:
		return nil, fmt.Errorf("the daemon has no credentials named %s, "+
			"and its --bmc-credentials has an error; see its log", name)
	default:
		return nil, fmt.Errorf("the daemon has no credentials named %s; "+
			"correct the record, or add them to its --bmc-credentials", name)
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
			bad.Add(fmt.Sprint("line ", pair[0].Line),
				"a name must be unique, and consist of letters, digits, '-', '_' and '.'")
		} else {
			strictyaml.Read(&bad, name, pair[1], &c.credentialConfig)
		}
		if len(bad) == before {
			c.validateAndLoad(&bad, name, filepath.Dir(path))
		}
		all[name] = c
	}
	return all, bad.Err(refusal.Invalid)
}

// validateAndLoad checks the settings and reads the files that they name, relative to dir. It adds problems to bad.
func (c *credential) validateAndLoad(bad *refusal.Fields, name, dir string) {
	read := func(key, file string) []byte {
		if !filepath.IsAbs(file) {
			file = filepath.Join(dir, file)
		}
		data, err := os.ReadFile(file)
		if err != nil {
			// Leave the path out of the message, because it might be a password in the wrong field.
			bad.Add(name+"."+key, "cannot be read: %v", errors.Unwrap(err))
		}
		return data
	}

	if c.Username == "" {
		bad.Add(name+".username", "is required")
	}
	if (c.Password == "") == (c.PasswordFile == "") {
		bad.Add(name+".password", "give either password or passwordFile")
	} else if c.PasswordFile != "" {
		data := read("passwordFile", c.PasswordFile)
		c.Password = strings.TrimRight(string(decode.Text(data, decode.UTF8)), "\r\n")
		if data != nil && (c.Password == "" || strings.ContainsAny(c.Password, "\n\x00")) {
			bad.Add(name+".passwordFile", "must contain only the password, on one line, in UTF-8")
		}
	}

	if len(c.Hosts) == 0 {
		bad.Add(name+".hosts", "is required; list the CIDRs and names that the password may be sent to")
	}
	for i, host := range c.Hosts {
		valid := c.hosts.add(host)
		if !valid {
			bad.Add(fmt.Sprintf("%s.hosts[%d]", name, i),
				"%s is not like 192.0.2.0/24, 192.0.2.9 or *.bmc.example.com", refusal.Quote(host))
		}
	}

	var ca []byte
	if c.CAFile != "" {
		c.roots = x509.NewCertPool()
		ca = read("caFile", c.CAFile)
		hasCertificate := c.roots.AppendCertsFromPEM(ca)
		if ca != nil && !hasCertificate {
			bad.Add(name+".caFile", "holds no PEM certificate")
		}
	}
	for i, given := range c.Fingerprints {
		c.Fingerprints[i] = strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(given), "sha256:"), ":", "")
		if sum, err := hex.DecodeString(c.Fingerprints[i]); err != nil || len(sum) != sha256.Size {
			bad.Add(fmt.Sprintf("%s.fingerprints[%d]", name, i), "must be a certificate's SHA-256, as 64 hex digits")
		}
	}
	if c.InsecureSkipVerify && c.requiresTLS() {
		bad.Add(name+".insecureSkipVerify", "cannot be set together with caFile or fingerprints; remove one of them")
	}
	c.version = sha256.Sum256(fmt.Appendf(nil, "%#v %s", c.credentialConfig, ca))
}

func (c *credential) requiresTLS() bool { return c.CAFile != "" || len(c.Fingerprints) > 0 }
