package client

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/muster-ccm/muster/internal/text/decode"
	"github.com/muster-ccm/muster/internal/text/reload"
)

func (c Config) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAHash != "" {
		return pinnedTLSConfig(c.CAHash), nil
	}
	pem, source := []byte(c.CA), "ca"
	if c.CAFile != "" {
		var err error
		pem, err = os.ReadFile(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("caFile: %w", err)
		}
		source = "caFile: " + c.CAFile
	} else if c.CA == "" {
		return config, nil
	}
	config.RootCAs = x509.NewCertPool()
	added := config.RootCAs.AppendCertsFromPEM(pem)
	if !added {
		return nil, fmt.Errorf("%s: holds no PEM certificate; use the daemon's ca.crt", source)
	}
	return config, nil
}

// reloadingTLS reads the CA for each handshake, so that it can be replaced without a restart.
type reloadingTLS struct {
	credentials.TransportCredentials
	config Config
}

func (f reloadingTLS) ClientHandshake(
	ctx context.Context, authority string, conn net.Conn,
) (net.Conn, credentials.AuthInfo, error) {
	config, err := f.config.tlsConfig()
	if err != nil {
		return nil, nil, err
	}
	return credentials.NewTLS(config).ClientHandshake(ctx, authority, conn)
}

func (f reloadingTLS) Clone() credentials.TransportCredentials { return f }

// tokenMaxAge is how long a token file's content is used before it is read again.
const tokenMaxAge = time.Second

// A bearer returns the token to put on each call.
type bearer func() string

func newBearer(c Config) (bearer, error) {
	if c.TokenFile == "" {
		token, err := cleanToken([]byte(c.Token))
		if err != nil {
			return nil, fmt.Errorf("token: %w", err)
		}
		return func() string { return token }, nil
	}
	read := func(string) (string, error) { return readToken(c.TokenFile) }
	file, err := reload.New(tokenMaxAge, read, func(error) {})
	return func() string {
		token, _ := file.Get() // while the file is being replaced, this is the last good token
		return token
	}, err
}

func readToken(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("tokenFile: %w", err)
	}
	token, err := cleanToken(data)
	if err != nil {
		return "", fmt.Errorf("tokenFile: %s %w", file, err)
	}
	return token, nil
}

func cleanToken(data []byte) (string, error) {
	token := strings.TrimSpace(string(decode.Text(data, decode.UTF8)))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("must hold one token and nothing else, as plain ASCII")
	}
	return token, nil
}

func (token bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + token()}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }

// OwnName is in every certificate from a daemon's own CA. That CA signs only
// the daemon's certificates, so a client can verify by this name at any address.
const OwnName = "muster.internal"

var caHashPattern = regexp.MustCompile(`^sha256:[0-9a-fA-F]{64}$`)

// HashCA returns the Config.CAHash of a CA's certificate in PEM.
func HashCA(certificate []byte) (string, error) {
	block, _ := pem.Decode(certificate)
	if block == nil {
		return "", errors.New("it holds no PEM certificate")
	}
	ca, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return "", err
	}
	return hashOf(ca), nil
}

func hashOf(ca *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(ca.RawSubjectPublicKeyInfo))
}

// pinnedTLSConfig trusts whichever certificate in the server's chain has that hash. Anyone
// can send the CA's certificate, so the server's own must still be signed by it.
func pinnedTLSConfig(hash string) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, // VerifyConnection does the verification instead
		VerifyConnection: func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{DNSName: state.ServerName, Roots: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates {
				if hashOf(cert) == strings.ToLower(hash) {
					options.Roots.AddCert(cert)
					_, err := state.PeerCertificates[0].Verify(options)
					return err
				}
			}
			return errors.New("x509: its CA does not have the hash that was given")
		},
	}
}
