package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// connect creates an etcd client. With a username, the client logs in immediately, and again whenever etcd asks it
// to.
func connect(settings clientv3.Config, username, password string) (*clientv3.Client, error) {
	if (username == "") != (password == "") {
		return nil, errors.New("a username and a password go together; give both or neither")
	}
	if username == "" {
		return clientv3.New(settings)
	}

	var cause atomic.Pointer[error]
	settings.Username, settings.Password = username, password
	settings.DialTimeout = 2 * attemptTimeout
	settings.Context = context.WithValue(context.Background(), causeKey{}, &cause)
	client, err := clientv3.New(settings)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errNoAnswer(&cause, err)
	}
	if err != nil {
		return nil, fmt.Errorf("log in as %q: %w", username, err)
	}
	return client, nil
}

// explainAccess adds advice to etcd's authentication and permission errors.
func explainAccess(err error) error {
	switch {
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return fmt.Errorf("%w; this etcd needs a username and a password, or a client certificate", err)
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return fmt.Errorf("%w; grant the user's role readwrite on that prefix", err)
	default:
		return err
	}
}
