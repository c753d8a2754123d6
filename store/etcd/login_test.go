package etcd

import (
	"errors"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func errorOf[T any](_ T, err error) error { return err }

func TestAUserWithRightsOnThePrefixOnly(t *testing.T) {
	member := startEtcd(t, "--bcrypt-cost", "4")
	ctx, root := t.Context(), open(t, member.URL).client
	readWrite := clientv3.PermissionType(clientv3.PermReadWrite)
	must(t, errors.Join(
		errorOf(root.UserAdd(ctx, "root", "root's")), errorOf(root.UserGrantRole(ctx, "root", "root")),
		errorOf(root.UserAdd(ctx, "muster", "secret")), errorOf(root.RoleAdd(ctx, "muster")),
		errorOf(root.RoleGrantPermission(ctx, "muster", "/muster/", "/muster0", readWrite)),
		errorOf(root.UserGrantRole(ctx, "muster", "muster")), errorOf(root.AuthEnable(ctx)),
	))

	urls, unreachable := []string{member.URL}, []string{"http://" + rig.FreeAddress()}
	for want, config := range map[string]Config{
		"needs a username and a password": {Endpoints: urls},
		"invalid user ID or password":     {Endpoints: urls, Username: "muster", Password: "wrong"},
		"give both or neither":            {Endpoints: urls, Username: "muster"},
		"readwrite on that prefix":        {Endpoints: urls, Username: "muster", Password: "secret", Prefix: "/other"},
		"connection refused":              {Endpoints: unreachable, Username: "muster", Password: "secret"},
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
	checkFollowsAgain(t, stores[0], stores[1])
	must(t, stores[0].KeepBackup(ctx, commit(t, stores[0], "before"), []byte("a backup")))
	expectKept(t, stores[1], []byte("a backup"))
	must(t, stores[1].DeleteKeptBackup(ctx))

	// A restart makes etcd forget who has logged in.
	member.Kill()
	must(t, errors.Join(member.Start(), member.AwaitHealthy(ctx)))
	checkFollowsAgain(t, stores[0], stores[1])
}
