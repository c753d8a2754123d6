package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/muster-ccm/muster/client"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var (
	bootCredential = regexp.MustCompile(`/boot/([^/\s]{16,})/`)
	joinToken      = regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`)
)

// checkSecrets tries each credential that a pod finds in /proc/cmdline. The images put none there, but other profiles do.
// So it also tries the credential and the join token with which the machine was installed, which only root can read.
func (u *user) checkSecrets(ctx context.Context, m machine) error {
	name, err := u.name(ctx, m)
	if err != nil {
		return err
	}
	seen, err := u.probe(ctx, name, nil)
	if err != nil {
		return err
	}
	say("  %s: a pod reads %q", m.serial(), strings.TrimSpace(seen.CommandLine))
	userData, err := m.shell(ctx, "cat /var/lib/cloud/instance/user-data.txt")
	if err != nil {
		return err
	}
	if !bootCredential.MatchString(userData) || !joinToken.MatchString(userData) {
		return fmt.Errorf("%s: its user-data lacks a credential or a join token, so there is nothing to try", name)
	}
	if err := u.awaitNoJoinToken(ctx); err != nil {
		return err
	}
	var errs []error
	for _, credential := range distinctMatches(bootCredential, seen.CommandLine+userData) {
		errs = append(errs, u.tryBootData(ctx, name, credential), tryDaemon(ctx, credential))
	}
	for _, token := range distinctMatches(joinToken, seen.CommandLine+userData) {
		errs = append(errs, tryCluster(ctx, token))
	}
	return errors.Join(errs...)
}

// distinctMatches returns each match, or its group if the pattern has one.
func distinctMatches(pattern *regexp.Regexp, text string) []string {
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[len(match)-1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// awaitNoJoinToken waits until the cluster has no join token at all.
func (u *user) awaitNoJoinToken(ctx context.Context) error {
	return await(ctx, "the shim to delete the join tokens", func() error {
		tokens, err := u.kube.CoreV1().Secrets("kube-system").List(ctx, metav1.ListOptions{FieldSelector: "type=bootstrap.kubernetes.io/token"})
		if err != nil {
			return err
		}
		return unless(len(tokens.Items) == 0, "%d are left", len(tokens.Items))
	})
}

// tryBootData asks from a pod for the files of its own machine, of the others, and of an unknown one.
func (u *user) tryBootData(ctx context.Context, node, credential string) error {
	base := "http://" + bootAddress + "/boot/" + credential + "/"
	refs := []string{"self", "00:00:5e:00:53:99"}
	for _, m := range u.machines {
		refs = append(refs, m.mac())
	}
	urls := []string{base + "self/meta-data"}
	for _, ref := range refs {
		urls = append(urls, base+ref+"/user-data", base+ref+"/vendor-data", base+ref+"/ipxe")
	}
	seen, err := u.probe(ctx, node, urls)
	if err != nil {
		return err
	}
	if own := seen.Answers[0]; !strings.Contains(own.Body, node) {
		return fmt.Errorf("%s: the credential does not even give meta-data, so it may be the wrong one: %d %s", node, own.Status, own.Body)
	}
	for _, a := range seen.Answers[1:] {
		harmless := a.Status != http.StatusOK || strings.TrimSpace(a.Body) == ""
		if path.Base(a.URL) == "ipxe" {
			harmless = !strings.Contains(a.Body, imagesURL) && !strings.Contains(a.Body, "muster-seed")
		}
		if !harmless {
			return fmt.Errorf("a pod on %s got %s:\n%s", node, a.URL, a.Body)
		}
	}
	return nil
}

func tryDaemon(ctx context.Context, credential string) error {
	daemon, err := client.New(client.Config{Servers: []string{"127.0.0.1:" + grpcPort}, CAFile: dataDir() + "/ca.crt", Token: credential})
	if err != nil {
		return err
	}
	defer daemon.Close()
	_, err = daemon.ListInstances(ctx, new(musterv1.ListInstancesRequest))
	return unless(status.Code(err) == codes.Unauthenticated, "the daemon's API knows a machine's credential; it answered: %v", err)
}

func tryCluster(ctx context.Context, token string) error {
	kube, err := kubernetes.NewForConfig(&rest.Config{
		Host: "https://127.0.0.1:" + kubernetesPort, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAFile: pki("ca.crt")},
	})
	if err != nil {
		return err
	}
	// The API server remembers a good token for ten seconds.
	return await(ctx, "the cluster to refuse the join token", func() error {
		_, err := kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		return unless(apierrors.IsUnauthorized(err), "it answered: %v", err)
	})
}

// A probeResult is what test/lab/probe prints.
type probeResult struct {
	CommandLine string
	Answers     []struct {
		URL, Body string
		Status    int
	}
}

// probe runs an ordinary pod on a Node, which fetches the URLs.
func (u *user) probe(ctx context.Context, node string, urls []string) (probeResult, error) {
	var result probeResult
	pods := u.kube.CoreV1().Pods(metav1.NamespaceDefault)
	name := "probe-" + strings.ToLower(rand.Text())
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PodSpec{
		NodeName: node, RestartPolicy: v1.RestartPolicyNever,
		Containers: []v1.Container{{Name: "probe", Image: podImage, Command: []string{"/probe"}, Args: urls}},
	}}
	if _, err := pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return result, err
	}
	err := await(ctx, "the pod "+name, func() error {
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return unless(pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed, "it is %s", pod.Status.Phase)
	})
	if err != nil {
		return result, err
	}
	printed, err := pods.GetLogs(name, new(v1.PodLogOptions)).DoRaw(ctx)
	if err != nil {
		return result, err
	}
	if err := json.Unmarshal(printed, &result); err != nil {
		return result, fmt.Errorf("the pod %s printed: %s", name, printed)
	}
	return result, pods.Delete(ctx, name, metav1.DeleteOptions{})
}
