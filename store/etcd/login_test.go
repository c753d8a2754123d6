package etcd

import (
	"errors"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func failure[T any](_ T, err error) error { return err }

func TestAUserWithRightsOnThePrefixOnly(t *testing.T) {
	member := startEtcd(t, "--bcrypt-cost", "4")
	ctx, root := t.Context(), open(t, member.URL).client
	readWrite := clientv3.PermissionType(clientv3.PermReadWrite)
	must(t, errors.Join(
		failure(root.UserAdd(ctx, "root", "root's")), failure(root.UserGrantRole(ctx, "root", "root")),
		failure(root.UserAdd(ctx, "muster", "secret")), failure(root.RoleAdd(ctx, "muster")),
		failure(root.RoleGrantPermission(ctx, "muster", "/muster/", "/muster0", readWrite)),
		failure(root.UserGrantRole(ctx, "muster", "muster")), failure(root.AuthEnable(ctx)),
	))

	urls := []string{member.URL}
	for want, config := range map[string]Config{
		"needs a username and a password": {Endpoints: urls},
		"invalid user ID or password":     {Endpoints: urls, Username: "muster", Password: "wrong"},
		"give both or neither":            {Endpoints: urls, Username: "muster"},
		"readwrite on that prefix":        {Endpoints: urls, Username: "muster", Password: "secret", Prefix: "/other"},
		"connection refused":              {Endpoints: []string{"http://" + rig.FreeAddress()}, Username: "muster", Password: "secret"},
	} {
		if _, err := Open(ctx, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	var stores [2]*Store
	for i := range stores {
		var err error
		stores[i], err = Open(ctx, Config{Endpoints: urls, Username: "muster", Password: "secret"})
		must(t, err)
		defer stores[i].Close()
	}
	followsAgain(t, stores[0], stores[1])

	// A restart makes etcd forget who has logged in.
	member.Kill()
	must(t, errors.Join(member.Start(), member.AwaitHealthy(ctx)))
	followsAgain(t, stores[0], stores[1])
}
