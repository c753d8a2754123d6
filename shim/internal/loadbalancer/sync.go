package loadbalancer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/internal/serviceplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/metrics"
)

// sync brings one Service's status, and the daemon's knowledge of it, up to date.
func (c *Controller) sync(ctx context.Context, key string) error {
	defer c.lock(key)()
	service, connection := c.cached(key), c.connection.Load()
	if service != nil && c.stateOf(service).patchedVersion == service.ResourceVersion {
		return nil // the informer is about to bring the patched version
	}
	if connection.claimedVersion == "" {
		return c.syncWithoutDaemon(ctx, key, service, connection.err)
	}
	service, answer, err := c.assignAddresses(ctx, key, service, connection.claimedVersion)
	facts := c.factsOf(key, service)
	switch {
	case err != nil:
		return errors.Join(err, c.syncWithoutDaemon(ctx, key, service, err))
	case facts.Gone:
		return c.stopServing(ctx, key, service)
	case answer.Outcome == musterv1.Assignment_OUTCOME_UNSPECIFIED: // a pool has changed, so a resync follows
		return nil
	case facts.Unmanaged:
		c.setOutcome(c.stateOf(service), answer)
		return nil
	default:
		return c.apply(ctx, service, answer)
	}
}

// factsOf takes nil for a Service that does not exist.
func (c *Controller) factsOf(key string, service *v1.Service) *musterv1.ServiceFacts {
	if service == nil {
		return serviceplan.Gone(key)
	}
	return c.settings.Facts(service)
}

// assignAddresses sends a Service to the daemon. The daemon releases an address only on facts that have just been
// read from the API server, so this may read the Service again. It returns the version of the Service that the answer
// is about, which may be nil.
func (c *Controller) assignAddresses(
	ctx context.Context, key string, service *v1.Service, claimedVersion string,
) (*v1.Service, *musterv1.Assignment, error) {
	req := &musterv1.AssignAddressesRequest{
		Cluster: c.Planner.Cluster, ClusterUid: c.clusterUID, ClaimedVersion: claimedVersion, Service: c.factsOf(key, service),
	}
	answer, err := c.Daemon.AssignAddresses(ctx, req)
	if err != nil || !answer.NeedsRead {
		return service, answer, err
	}

	namespace, name, _ := cache.SplitMetaNamespaceKey(key)
	fresh, err := c.Kube.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		fresh = nil
	} else if err != nil {
		return service, nil, err
	}
	req.Service, req.JustRead = c.factsOf(key, fresh), true
	answer, err = c.Daemon.AssignAddresses(ctx, req)
	return fresh, answer, err
}

// syncWithoutDaemon tells a Service that has no address why. It leaves the others as they are.
func (c *Controller) syncWithoutDaemon(ctx context.Context, key string, service *v1.Service, cause error) error {
	facts := c.factsOf(key, service)
	failure, fromDaemon := status.FromError(cause)
	switch {
	case facts.Gone && service != nil: // the state stays, so that the Service is queued once the daemon is back
		return c.patch(ctx, service, serviceplan.WithoutCondition(service))
	case facts.Gone || facts.Unmanaged || len(facts.Current) > 0 || cause == nil || !fromDaemon:
		return nil
	}
	return c.apply(ctx, service, &musterv1.Assignment{
		Outcome: musterv1.Assignment_WAITING, Reason: string(nodeplan.ReasonInventoryUnavailable), Message: describeFailure(failure),
	})
}

// describeFailure leaves out what varies from one attempt to the next, because each new message is a write.
func describeFailure(failure *status.Status) string {
	switch failure.Code() {
	case codes.Unauthenticated, codes.PermissionDenied, codes.InvalidArgument:
		return "the muster daemon refuses the shim: " + failure.Message()
	default:
		return "the muster daemon does not answer; the Service gets its address when it does. The log of muster-ccm has more"
	}
}

// stopServing forgets a Service that has been deleted, or that has another type now.
func (c *Controller) stopServing(ctx context.Context, key string, service *v1.Service) error {
	if service != nil {
		if err := c.patch(ctx, service, serviceplan.WithoutCondition(service)); err != nil {
			return err
		}
	}
	c.forget(key)
	return nil
}

// apply writes the daemon's answer to a Service's status and Events.
func (c *Controller) apply(ctx context.Context, service *v1.Service, answer *musterv1.Assignment) error {
	s, next, now := c.stateOf(service), serviceplan.Status(service, answer), time.Now()
	c.setOutcome(s, answer)
	var notices []nodeplan.Notice
	if answer.Reason != "" {
		notices = append(notices, nodeplan.Notice{Reason: nodeplan.Reason(answer.Reason), Message: answer.Message})
	}

	repair := fmt.Sprint(answer.Addresses, answer.Reason, answer.Message, service.Spec.Ports)
	switch {
	case equality.Semantic.DeepEqual(service.Status, next):
	case s.flaps.BackingOff(repair, now):
		notices = append(notices, nodeplan.Noticef(nodeplan.ReasonStatusContested,
			"something keeps undoing what muster writes to this Service's status, so that is repaired only every %v; "+
				"turn off the other allocator, which may be MetalLB's controller, ServiceLB or Cilium's LB-IPAM",
			controller.FlapBackoff))
	default:
		if err := c.patch(ctx, service, next); err != nil {
			return err
		}
		s.flaps.RecordWrite(repair, now)
		if len(answer.Addresses) > 0 {
			origin := serviceplan.Origin(answer.Addresses, answer.Pool)
			notices = append(notices, nodeplan.Notice{Reason: nodeplan.ReasonAddressAssigned, Message: origin})
		}
	}

	if answer.RetryAfter != nil {
		c.queue.AddAfter(serviceplan.Key(service), answer.RetryAfter.AsDuration())
	}
	if slices.ContainsFunc(notices, func(n nodeplan.Notice) bool { return !n.Reason.Routine() }) {
		c.queue.AddAfter(serviceplan.Key(service), controller.RecheckInterval)
	}
	err := c.EnsureEvents(ctx, service, &s.events, notices...)
	if apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}

// patch writes a status, unless the Service has it already. It fails if the Service has changed since it was read.
func (c *Controller) patch(ctx context.Context, service *v1.Service, next v1.ServiceStatus) error {
	if equality.Semantic.DeepEqual(service.Status, next) {
		return nil
	}
	data, err := controller.EncodePatch(controller.Patch{"status": controller.Patch{
		"loadBalancer": controller.Patch{"ingress": next.LoadBalancer.Ingress}, "conditions": next.Conditions,
	}}, "resourceVersion", service.ResourceVersion)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: controller.Component}
	services := c.Kube.CoreV1().Services(service.Namespace)
	patched, err := services.Patch(ctx, service.Name, types.MergePatchType, data, options, "status")
	if err != nil {
		return err
	}
	metrics.ServiceWrites.Inc()
	if patched.ResourceVersion != service.ResourceVersion {
		c.stateOf(service).patchedVersion = service.ResourceVersion
	}
	return nil
}
