package terraform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/api/changeid"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A run is one plan or one apply of Terraform's. All that it writes is one change in the log.
type run struct {
	// client is nil in a plan in which the provider's settings are not known yet.
	client                   *client.Client
	source, changeID, reason string
	forced, confirmed        []string

	mu sync.Mutex
	// planned has the changes, not yet written, on which the verdict about another may depend: those that disturb a
	// machine, and those of the other kinds.
	planned map[string]change
	// shown has the warnings that have been shown.
	shown sync.Map
}

var errNotConfigured = errors.New("the provider's settings are not known yet; first apply what they depend on, with -target")

// A change declares one resource, or removes it.
type change struct {
	kind string
	// ref is a machine's id if it has one, and otherwise the resource's name.
	ref string
	// names are the resource's names before and after, by which the user consents to the change.
	names []string
	// manifest is nil for a removal.
	manifest *musterv1.Manifest
}

func (c change) key() string { return c.kind + "/" + c.ref }

func (c change) isIn(names []string) bool {
	return slices.ContainsFunc(c.names, func(own string) bool {
		return own != "" && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, own) })
	})
}

// An answer is the daemon's. The first result is that of the first change, if that has a manifest.
type answer struct{ *musterv1.ApplyResponse }

// refusal says why the changes are not made, or is nil. A machine that the guard keeps is a refusal too.
func (a answer) refusal() error {
	var problems []string
	for _, result := range a.Results {
		for _, p := range result.Problems {
			problems = append(problems, result.Name+": "+strings.TrimPrefix(p.Field+": "+p.Message, ": "))
		}
	}
	if len(problems) == 0 && a.Refusal != "" {
		problems = append(problems, a.Refusal)
	}
	if len(problems) == 0 {
		return nil
	}
	return errors.New(strings.ReplaceAll(strings.Join(problems, "\n"), "use --force", "add its name to the provider's force"))
}

// overBudget says why the changes need a confirmation, or is nil.
func (a answer) overBudget() error {
	if !a.Impact.GetNeedsConfirmation() {
		return nil
	}
	d := a.Impact.Disturbances[0]
	return fmt.Errorf("this run would disturb at least %d of the %d machines of the cluster %q, by %s, after %d others within a day; "+
		"if that is right, add the machines' names to the provider's confirm",
		d.Machines, d.ClusterMachines, d.Cluster, strings.Join(d.Causes, " or "), d.Earlier)
}

// changeContext returns the context of the run's writes.
func (r *run) changeContext(ctx context.Context) context.Context {
	return changeid.Outgoing(ctx, r.changeID, r.reason)
}

// send completes a request that has only its options, and sends it.
func (r *run) send(ctx context.Context, req *musterv1.ApplyRequest, changes ...change) (answer, error) {
	req.Source, req.AlwaysReport, req.WithResources = r.source, true, true
	for _, c := range changes {
		if c.manifest != nil {
			req.Manifests = append(req.Manifests, c.manifest)
		} else {
			req.Remove = append(req.Remove, &musterv1.ResourceName{Kind: c.kind, Name: c.ref})
		}
	}
	resp, err := r.client.ApplyAll(r.changeContext(ctx), req)
	return answer{resp}, err
}

func (r *run) preview(ctx context.Context, force bool, changes ...change) (answer, error) {
	return r.send(ctx, &musterv1.ApplyRequest{ValidateOnly: true, Force: force}, changes...)
}

// plan previews a change as a part of the run. So a machine can name a profile that the run creates, and a run that
// disturbs too many machines is refused before it has changed any.
func (r *run) plan(ctx context.Context, c change) (answer, error) {
	r.mu.Lock()
	changes := r.withPlanned(c, false)
	r.mu.Unlock()
	own, err := r.preview(ctx, false, changes...)
	if err != nil {
		return own, err
	}
	mattersToOthers := c.kind != machineKind || len(own.Impact.GetDisturbances()) > 0
	if !mattersToOthers && own.refusal() == nil {
		return own, nil
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	changes = r.withPlanned(c, true)
	whole, err := r.preview(ctx, false, changes...)
	if err != nil {
		return whole, err
	}
	objection := whole.refusal()
	if !c.isIn(r.confirmed) {
		objection = cmp.Or(objection, whole.overBudget())
	}
	switch {
	case objection != nil && c.isIn(r.forced):
		own, err = r.preview(ctx, true, changes...)
		if err != nil {
			return own, err
		}
		own.Warnings = append(own.Warnings, "force overrides this refusal: "+objection.Error())
		return own, own.refusal()
	case objection == nil && mattersToOthers && !c.isIn(r.confirmed) && !c.isIn(r.forced):
		r.planned[c.key()] = c
	}
	if own.refusal() != nil {
		return whole, objection
	}
	return own, objection
}

// withPlanned returns a change, followed by the other planned ones. The caller holds the lock.
func (r *run) withPlanned(c change, withMachines bool) []change {
	all := []change{c}
	for key, other := range r.planned {
		if key != c.key() && (withMachines || other.kind != machineKind) {
			all = append(all, other)
		}
	}
	return all
}

// newWarnings returns those warnings about a whole change that the run has not shown yet.
func (r *run) newWarnings(a answer) []string {
	return slices.DeleteFunc(a.Warnings, func(warning string) bool {
		_, wasShown := r.shown.LoadOrStore(warning, true)
		return wasShown
	})
}

// write makes a change. check is optional: the change is then made only if check accepts its preview, and as previewed.
func (r *run) write(ctx context.Context, c change, check func(*musterv1.ApplyResult) error) (answer, error) {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.planned, c.key())
	}()
	req := &musterv1.ApplyRequest{Force: c.isIn(r.forced)}
	if check != nil || c.isIn(r.confirmed) {
		a, err := r.preview(ctx, req.Force, c)
		if err == nil {
			err = a.refusal()
		}
		if err == nil && check != nil {
			err = check(a.Results[0])
		}
		if err != nil {
			return a, err
		}
		req.Confirm = a.Digest
	}
	a, err := r.send(ctx, req, c)
	if err != nil {
		return a, err
	}
	if a.Refusal != "" && req.Confirm == "" && !req.Force {
		return a, cmp.Or(a.overBudget(), a.refusal())
	}
	return a, a.refusal()
}
