package jointoken

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/shim/internal/controller"
)

const (
	secretPrefix = "bootstrap-token-"
	// managedByLabel is also in the chart's admission policy, which keeps the shim from any Secret without it.
	managedByLabel = "app.kubernetes.io/managed-by"
	workers        = 16
)

// A token is the shim's memory of one bootstrap token. Its exported fields are kept in the ConfigMap.
type token struct {
	ID string `json:"id"`
	// UID is empty until the Secret is known to exist.
	UID types.UID `json:"uid,omitempty"`
	// secret is set only if this process has created the Secret.
	secret  string
	isGiven bool
	// isAbsent is set while no Secret of the shim can have this id. Another Secret may, so it must not be deleted.
	isAbsent bool
}

// isUsable reports whether the token exists, and the daemon has it or can be given it.
func (t *token) isUsable(in *installation) bool {
	return t.UID != "" && (t.secret != "" || in.HasToken)
}

func randomText(length int) string { return strings.ToLower(rand.Text()[:length]) }

// deleteUnneeded deletes the tokens of installations that have ended, and those that were left half made.
func (c *Controller) deleteUnneeded(ctx context.Context, active map[string]*installation) error {
	var unneeded []string
	for id, t := range c.tokens {
		if active[id] == nil || !t.isUsable(active[id]) {
			unneeded = append(unneeded, id)
		}
	}
	errs := inParallel(ctx, unneeded, func(ctx context.Context, id string) error { return c.deleteSecret(ctx, c.tokens[id]) })
	for i, id := range unneeded {
		if errs[i] == nil {
			delete(c.tokens, id)
		}
	}
	return cmp.Or(errs...)
}

func (c *Controller) deleteSecret(ctx context.Context, t *token) error {
	var options metav1.DeleteOptions
	if t.UID != "" {
		options.Preconditions = &metav1.Preconditions{UID: &t.UID}
	}
	err := c.Kube.CoreV1().Secrets(metav1.NamespaceSystem).Delete(ctx, secretPrefix+t.ID, options)
	switch {
	case apierrors.IsNotFound(err), apierrors.IsConflict(err): // on a conflict, the name is now another Secret's
		return nil
	case err != nil:
		return secretError("delete", t, err)
	}
	klog.InfoS("Deleted a join token", "id", t.ID)
	return nil
}

// createMissing makes a token for each installation that has none. The daemon may hold one that has been deleted,
// as when a machine is retired and reinstated, so HasToken is ignored here.
func (c *Controller) createMissing(ctx context.Context, active map[string]*installation) error {
	var missing []string
	for id := range active {
		if c.tokens[id] == nil {
			c.tokens[id] = &token{ID: randomText(6), isAbsent: true}
			missing = append(missing, id)
		}
	}
	defer maps.DeleteFunc(c.tokens, func(_ string, t *token) bool { return t.isAbsent })
	if err := c.saveTokens(ctx); err != nil {
		return err
	}
	return cmp.Or(inParallel(ctx, missing, func(ctx context.Context, id string) error {
		return c.createSecret(ctx, c.tokens[id], active[id])
	})...)
}

func (c *Controller) createSecret(ctx context.Context, t *token, in *installation) error {
	secret := randomText(16)
	created, err := c.Kube.CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, &v1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: secretPrefix + t.ID, Labels: map[string]string{managedByLabel: controller.Component}},
		Type:       v1.SecretTypeBootstrapToken,
		Data: map[string][]byte{
			"description":                    []byte("For muster's installation of " + in.InstanceName),
			"token-id":                       []byte(t.ID),
			"token-secret":                   []byte(secret),
			"expiration":                     []byte(in.ExpireTime.AsTime().Format(time.RFC3339)),
			"usage-bootstrap-authentication": []byte("true"),
			"usage-bootstrap-signing":        []byte("true"),
			"auth-extra-groups":              []byte("system:bootstrappers:" + c.settings.Distribution + ":default-node-token"),
		},
	}, metav1.CreateOptions{FieldManager: controller.Component})
	// After any other error the Secret may exist, so the next sync deletes it.
	t.isAbsent = apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err)
	if err != nil {
		return secretError("create", t, err)
	}
	t.UID, t.secret = created.UID, secret
	klog.InfoS("Created a join token", "id", t.ID, "machine", in.InstanceName)
	return nil
}

// secretError leaves out the token's id, so that one cause makes one Event however many tokens it stops.
func secretError(verb string, t *token, err error) error {
	cause := strings.ReplaceAll(err.Error(), secretPrefix+t.ID, secretPrefix+"*")
	return fmt.Errorf("cannot %s a join token: %s", verb, cause)
}

// inParallel calls do for each installation, and returns the errors in the same order.
func inParallel(ctx context.Context, ids []string, do func(ctx context.Context, id string) error) []error {
	errs := make([]error, len(ids))
	// No piece may be skipped when ctx ends, since it would then count as done.
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), workers, len(ids), func(i int) {
		call, cancel := context.WithTimeout(ctx, controller.CallTimeout)
		defer cancel()
		errs[i] = do(call, ids[i])
	})
	return errs
}
