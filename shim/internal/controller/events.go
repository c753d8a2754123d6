package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

// eventRenewal keeps the Event of a lasting problem from expiring, as by default it does after an hour.
const eventRenewal = 30 * time.Minute

// PostedEvents remembers the current notices of one object, and when each was last written. Its zero value is empty.
type PostedEvents struct{ at map[nodeplan.Notice]time.Time }

// EnsureEvents makes these the current notices of an object. It writes those that are new or due for renewal.
func (e *Env) EnsureEvents(ctx context.Context, about metav1.Object, posted *PostedEvents, notices ...nodeplan.Notice) error {
	maps.DeleteFunc(posted.at, func(notice nodeplan.Notice, at time.Time) bool {
		return !slices.Contains(notices, notice) || time.Since(at) > eventRenewal
	})
	var problems error
	for _, notice := range notices {
		if _, done := posted.at[notice]; done {
			continue
		}
		if err := e.PostEvent(ctx, about, notice); err != nil {
			problems = errors.Join(problems, err)
			continue
		}
		if posted.at == nil {
			posted.at = map[nodeplan.Notice]time.Time{}
		}
		posted.at[notice] = time.Now()
	}
	return problems
}

// PostEvent writes an Event about a Node, a Service, a Namespace or a CertificateSigningRequest. Its name comes from its
// content, so a repeat only raises its count, even if another replica wrote the first.
//
// client-go's recorder is not used, because it drops Events when they matter most: when a thousand Nodes are refused
// at once, or when one Node has had 25.
func (e *Env) PostEvent(ctx context.Context, about metav1.Object, notice nodeplan.Notice) error {
	subject := v1.ObjectReference{
		APIVersion: "v1", Kind: "Node", Namespace: about.GetNamespace(), Name: about.GetName(), UID: about.GetUID(),
	}
	switch about.(type) {
	case *v1.Service:
		subject.Kind = "Service"
	case *v1.Namespace:
		subject.Kind = "Namespace"
	case *certificatesv1.CertificateSigningRequest:
		subject.APIVersion, subject.Kind = certificatesv1.SchemeGroupVersion.String(), "CertificateSigningRequest"
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, subject.UID, notice)
	name, now := fmt.Sprintf("%s.%016x", strings.ToLower(string(notice.Reason)), hash.Sum64()), metav1.Now()
	event := &v1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: name},
		InvolvedObject: subject, Source: v1.EventSource{Component: Component},
		Type: v1.EventTypeWarning, Reason: string(notice.Reason), Message: notice.Message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if notice.Reason.Routine() {
		event.Type = v1.EventTypeNormal
	}
	klog.InfoS("Event", "kind", subject.Kind, "name", klog.KObj(about).String(), "reason", notice.Reason, "message", notice.Message)

	events := e.Kube.CoreV1().Events(cmp.Or(subject.Namespace, metav1.NamespaceDefault))
	_, err := events.Create(ctx, event, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	event, err = events.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	event.LastTimestamp, event.Count = now, event.Count+1
	_, err = events.Update(ctx, event, metav1.UpdateOptions{})
	return err
}
