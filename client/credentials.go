package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
)

func (c Config) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAHash != "" {
		return pinned(c.CAHash), nil
	}
	pem, source := []byte(c.CA), "ca"
	if c.CAFile != "" {
		var err error
		if pem, err = os.ReadFile(c.CAFile); err != nil {
			return nil, fmt.Errorf("caFile: %w", err)
		}
		source = "caFile: " + c.CAFile
	} else if c.CA == "" {
		return config, nil
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s: holds no PEM certificate; use the daemon's ca.crt", source)
	}
	return config, nil
}

// freshTLS reads the CA for each handshake, so that it can be replaced without a restart.
type freshTLS struct {
	credentials.TransportCredentials
	config Config
}

func (f freshTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config, err := f.config.tlsConfig()
	if err != nil {
		return nil, nil, err
	}
	return credentials.NewTLS(config).ClientHandshake(ctx, authority, conn)
}

func (f freshTLS) Clone() credentials.TransportCredentials { return f }

// tokenMaxAge is how long a token file's content is used before it is read again.
const tokenMaxAge = time.Second

// A bearer puts the token on each call.
type bearer struct {
	file string

	mu     sync.Mutex
	token  string
	readAt time.Time
}

func newBearer(c Config) (*bearer, error) {
	if c.TokenFile == "" {
		token, err := cleanToken(c.Token)
		if err != nil {
			return nil, fmt.Errorf("token: %w", err)
		}
		return &bearer{token: token}, nil
	}
	b := &bearer{file: c.TokenFile}
	return b, b.read()
}

func (b *bearer) read() error {
	b.readAt = time.Now()
	data, err := os.ReadFile(b.file)
	if err != nil {
		return fmt.Errorf("tokenFile: %w", err)
	}
	token, err := cleanToken(string(data))
	if err != nil {
		return fmt.Errorf("tokenFile: %s %w", b.file, err)
	}
	b.token = token
	return nil
}

func cleanToken(text string) (string, error) {
	token := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("must hold one token and nothing else, as plain ASCII")
	}
	return token, nil
}

func (b *bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.file != "" && time.Since(b.readAt) > tokenMaxAge {
		_ = b.read() // while the file is being replaced, the last token is the best there is
	}
	return map[string]string{"authorization": "Bearer " + b.token}, nil
}

func (*bearer) RequireTransportSecurity() bool { return true }
