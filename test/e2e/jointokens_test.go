package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// A joiningMachine is what a machine has read in its user-data.
type joiningMachine struct{ token, endpoint, doneURL string }

func (w *world) awaitJoinToken(userDataURL string) (m joiningMachine) {
	w.Helper()
	w.await(func() error {
		userData, err := rig.Fetch(w.Context(), http.DefaultClient, http.MethodGet, userDataURL, "")
		if err == nil {
			_, err = fmt.Sscan(userData, &m.token, &m.endpoint, &m.doneURL)
		}
		return err
	})
	w.await(func() error { return w.tryJoinToken(m.token) })
	return m
}

// tryJoinToken asks the API server who the token is.
func (w *world) tryJoinToken(token string) error {
	w.Helper()
	kubeconfig, err := w.cluster.KubeconfigWith(token)
	must(w, err)
	kube, err := rig.Connect(kubeconfig)
	must(w, err)
	review, err := kube.AuthenticationV1().SelfSubjectReviews().Create(w.Context(), new(authenticationv1.SelfSubjectReview), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	groups := strings.Join(review.Status.UserInfo.Groups, " ")
	return unless(strings.Contains(groups, "system:bootstrappers:kubeadm:default-node-token"), "the token has the groups %s", groups)
}

func (w *world) awaitJoinTokenEnded(m joiningMachine) {
	w.Helper()
	w.await(func() error {
		err := w.tryJoinToken(m.token)
		return unless(apierrors.IsUnauthorized(err), "the token has not ended: %v", err)
	})
}

func TestAJoinTokenLastsAsLongAsItsInstallation(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	boot := w.withBootListener(rig.FreeAddress()) + "/boot/" + strings.TrimSpace(w.run("token", "create", "--role", "boot"))
	userData := func(machine string) string { return boot + "/" + machine + "/user-data" }
	w.writeFile("user-data", "{{ .Join.Token }} {{ .Join.Endpoint }} {{ .DoneURL }}")
	w.writeFile("ipxe", "#!ipxe\nboot\n")
	w.shell(`
		muster profile set default --template --user-data user-data --ipxe ipxe
		for i in 1 2 3; do muster add n$i --id a$i --cluster prod --ip 192.0.2.$i; done
		muster token create --role ccm --cluster prod -o cloud-config > cloud-config.yaml
		kubectl -n kube-system create secret generic muster-cloud-config --from-file=cloud-config.yaml
		kubectl -n kube-system create secret generic bootstrap-token-theirs --type bootstrap.kubernetes.io/token
		helm install muster deploy/chart -n kube-system --set config.joinTokens.enabled=true,replicas=1,extraArgs.leader-elect=false`)
	s := w.startInstalledShim()

	w.awaitEvent(system, "JoinTokensFailed", "kube-public/cluster-info", "not found")
	w.shell(fmt.Sprintf(`
		kubectl config --kubeconfig info set-cluster prod --server https://cp.example.com --embed-certs --certificate-authority %q
		kubectl -n kube-public create configmap cluster-info --from-file kubeconfig=info`, w.cluster.CAFile()))
	n1, n2, n3 := w.awaitJoinToken(userData("n1")), w.awaitJoinToken(userData("n2")), w.awaitJoinToken(userData("n3"))
	if n1.endpoint != "cp.example.com:443" || n1.token == n2.token {
		t.Errorf("two machines got %+v and %+v", n1, n2)
	}

	w.join("n1")
	w.awaitJoinTokenEnded(n1)
	w.neverForbidden(s)

	// The next shim deletes the token of an installation that ended in between, and keeps the other.
	s.Kill()
	resp, err := http.Post(n2.doneURL, "", nil)
	must(t, err)
	resp.Body.Close()
	s = w.startInstalledShim()
	w.awaitJoinTokenEnded(n2)
	if again := w.awaitJoinToken(userData("n3")); again != n3 {
		t.Errorf("a restart of the shim changed %+v to %+v", n3, again)
	}

	w.run("reinstall", "n3", "--force")
	w.awaitJoinTokenEnded(n3)
	n3 = w.awaitJoinToken(userData("n3"))
	id, _, _ := strings.Cut(n3.token, ".")
	left := w.shell("kubectl -n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token -o name")
	if strings.Count(left, "\n") != 2 || !strings.Contains(left, "-"+id+"\n") || !strings.Contains(left, "-theirs\n") {
		t.Errorf("the cluster has these tokens, want only %s and theirs:\n%s", id, left)
	}
	w.neverForbidden(s)

	w.writeFile("powerful.yaml", `{apiVersion: v1, kind: Secret, type: bootstrap.kubernetes.io/token,
 metadata: {name: bootstrap-token-abcdef, labels: {app.kubernetes.io/managed-by: muster-ccm}},
 stringData: {expiration: "2000-01-01T00:00:00Z", auth-extra-groups: "system:bootstrappers:other"}}`)
	for command, want := range map[string]string{
		"get secrets":                          "cannot list",
		"get secret bootstrap-token-" + id:     "cannot get",
		"create configmap other":               "cannot create",
		"delete secret bootstrap-token-theirs": "only its own bootstrap tokens",
		"delete secret muster-cloud-config":    "only its own bootstrap tokens",
		"create secret generic other":          "only its own bootstrap tokens",
		"create -f powerful.yaml":              "have only the group",
	} {
		_, err := w.tryShell("kubectl -n kube-system --as system:serviceaccount:kube-system:muster-ccm " + command)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("as the shim, %s: got %v, want %q", command, err, want)
		}
	}
}
