package render

import (
	"errors"
	"strings"
)

// Secrets are the values of a template that last only for one installation or enrolment. Their texts have been checked to
// have only harmless characters.
type Secrets struct {
	DoneURL string
	// Join is nil until the shim has given a token.
	Join *Join
	// EnrollConfig is set only for the profile discovery.
	EnrollConfig func() (string, error)
}

// Join is what a machine needs to join its cluster.
type Join struct{ Token, Endpoint, CACertHash string }

// K3sToken is the token with the CA's hash, in the one text that k3s takes.
func (j *Join) K3sToken() string {
	return "K10" + strings.TrimPrefix(j.CACertHash, "sha256:") + "::" + j.Token
}

// ErrNoJoinToken means that a template needs a join token, which the machine does not have yet.
var ErrNoJoinToken = errors.New("the machine has no join token yet")

// Placeholders have the form of real secrets, and open nothing. They are for a preview.
var Placeholders = Secrets{
	DoneURL: "http://muster.invalid/boot/CREDENTIAL/self/done",
	Join:    &Join{"sample.0000000000000000", "kubernetes.invalid:6443", "sha256:" + strings.Repeat("0", 64)},
}

var errNeedsRecord = errors.New("only a machine that has a record has this, so the profile discovery cannot use it")

// With returns the machine with its secrets.
func (m Machine) With(secrets Secrets) Machine {
	m.secrets = secrets
	return m
}

// DoneURL is where the machine says that it is installed.
func (d *data[Text]) DoneURL() (string, error) {
	if d.machine.record == nil {
		return "", errNeedsRecord
	}
	return d.machine.secrets.DoneURL, nil
}

// Join fails until the shim has given a token.
func (d *data[Text]) Join() (*Join, error) {
	switch {
	case d.machine.record == nil:
		return nil, errNeedsRecord
	case d.Cluster == "":
		return nil, errors.New("the machine has no cluster, so no shim can give it a join token; set its cluster")
	case d.machine.secrets.Join == nil:
		return nil, ErrNoJoinToken
	default:
		return d.machine.secrets.Join, nil
	}
}

// EnrollConfig is the file with which an unknown machine enrols.
func (d *data[Text]) EnrollConfig() (Text, error) {
	if d.machine.secrets.EnrollConfig == nil {
		return "", errors.New("only the profile discovery has this, since a machine that has a record need not enrol")
	}
	config, err := d.machine.secrets.EnrollConfig()
	return Text(config), err
}
