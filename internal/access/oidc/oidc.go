// Package oidc knows the OpenID providers of a daemon's --oidc file, and turns what they say of a person or a pipeline
// into a name and grants.
//
// An issuer either signs people in, with the daemon as its client, or gives pipelines JWTs for an audience. It never does
// both, so that an ID token cannot be used as a bearer token after its session has been revoked.
package oidc

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/text/reload"
)

const (
	// fileMaxAge is how long the file's content is used before it is read again.
	fileMaxAge = time.Second
	// keysMaxAge is how soon the daemon notices that a provider has withdrawn a key. It fetches a new key when it meets one.
	keysMaxAge = 5 * time.Minute
)

// A File follows the --oidc file. A nil File has no issuers.
type File struct{ value *reload.Value[*Config] }

// Open reads the file, and asks no provider. It returns nil if the path is empty.
func Open(path string, log *slog.Logger) (*File, error) {
	if path == "" {
		return nil, nil
	}
	read := func(last *Config) (*Config, error) {
		config, err := readConfig(path, log)
		if err == nil && last != nil && slices.Equal(config.sources, last.sources) {
			return last, nil // with its keys, and its verified JWTs
		}
		return config, err
	}
	value, err := reload.New(fileMaxAge, read, func(err error) {
		log.Error("the --oidc file cannot be used, so its last good content still counts", "error", err)
	})
	return &File{value}, err
}

var noIssuers = new(Config)

// Config returns what the file says now.
func (f *File) Config() *Config {
	if f == nil {
		return noIssuers
	}
	config, _ := f.value.Get() // Open's function has logged the error
	return config
}

// KeepKeys fetches the providers' keys now and every few minutes, until the context ends.
func (f *File) KeepKeys(ctx context.Context) {
	for ctx.Err() == nil {
		for _, issuer := range f.Config().issuers {
			if issuer.Keys == "" {
				_, _ = issuer.fetch(ctx) // it logs its error
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(keysMaxAge):
		}
	}
}

// A Config is one version of the file.
type Config struct {
	// PublicURL is where browsers reach the daemon. It has no slash at its end.
	PublicURL string
	// RecheckEvery is how often a provider is asked whether a signed-in person still has the same claims.
	RecheckEvery time.Duration

	issuers []*Issuer
	// sources has the content of each file that was read.
	sources  []string
	ruleIDs  map[string]bool
	verified verifiedJWTs
}

// ForPeople returns the issuers through which people sign in.
func (c *Config) ForPeople() []*Issuer {
	return slices.DeleteFunc(slices.Clone(c.issuers), func(i *Issuer) bool { return i.ClientID == "" })
}

// Find returns the issuer for people that has a name, or nil.
func (c *Config) Find(name string) *Issuer {
	for _, issuer := range c.ForPeople() {
		if issuer.Name == name {
			return issuer
		}
	}
	return nil
}

// StillAdmits reports whether the file still has each rule that gave an identity its grants.
func (c *Config) StillAdmits(id *Identity) bool {
	return !slices.ContainsFunc(id.Rules, func(rule string) bool { return !c.ruleIDs[rule] })
}
