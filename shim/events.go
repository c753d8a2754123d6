package shim

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

// eventRenewal keeps the Event of a lasting problem from expiring, as by default it does after an hour.
const eventRenewal = 30 * time.Minute

// events writes Events. client-go's recorder would drop them just when they
// matter: when a thousand Nodes are refused at once, or one Node has had 25.
type events struct{ api typedcore.EventInterface }

func newEvents(kube kubernetes.Interface) *events {
	return &events{kube.CoreV1().Events(metav1.NamespaceDefault)}
}

// posted is the notices that stand for one object, and when each was last written.
type posted map[nodeplan.Notice]time.Time

// stand makes these the notices of an object, and writes those that are new or due for renewal.
func (e *events) stand(ctx context.Context, about metav1.Object, standing *posted, notices ...nodeplan.Notice) (err error) {
	var next posted
	for _, notice := range notices {
		at := (*standing)[notice]
		if time.Since(at) > eventRenewal {
			if postErr := e.post(ctx, about, notice); postErr != nil {
				err = errors.Join(err, postErr)
				continue
			}
			at = time.Now()
		}
		if next == nil {
			next = posted{}
		}
		next[notice] = at
	}
	*standing = next
	return err
}

// post writes an Event about a Node or a CertificateSigningRequest. Its name comes
// from its content, so a repeat, even by another replica, only raises its count.
func (e *events) post(ctx context.Context, about metav1.Object, notice nodeplan.Notice) error {
	subject := v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: about.GetName(), UID: about.GetUID()}
	if _, ok := about.(*certificatesv1.CertificateSigningRequest); ok {
		subject.APIVersion, subject.Kind = certificatesv1.SchemeGroupVersion.String(), "CertificateSigningRequest"
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, subject.UID, notice)
	now := metav1.Now()
	event := &v1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%016x", strings.ToLower(string(notice.Reason)), hash.Sum64())},
		InvolvedObject: subject, Source: v1.EventSource{Component: component},
		Type: v1.EventTypeWarning, Reason: string(notice.Reason), Message: notice.Message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if notice.Reason.Routine() {
		event.Type = v1.EventTypeNormal
	}
	klog.InfoS("Event", "kind", subject.Kind, "name", subject.Name, "reason", notice.Reason, "message", notice.Message)

	_, err := e.api.Create(ctx, event, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		if event, err = e.api.Get(ctx, event.Name, metav1.GetOptions{}); err == nil {
			event.LastTimestamp, event.Count = now, event.Count+1
			_, err = e.api.Update(ctx, event, metav1.UpdateOptions{})
		}
	}
	return err
}
