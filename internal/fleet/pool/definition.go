package pool

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	maxResources  = 32
	maxNodeLabels = 256
	maxDuration   = 24 * time.Hour
)

// checkPut checks a definition, and fills in its defaults.
func checkPut(s *ledger.Snapshot, old, next *musterv1.MachinePool) error {
	next.Paused, next.Status = false, nil
	var bad refusal.Fields
	if next.Cluster == "" {
		bad.Add("cluster", "is required; name the cluster whose autoscaler may switch these machines")
	}
	checkSizes(&bad, next)
	checkDurations(&bad, next)
	checkAllocatable(&bad, next.Allocatable)
	checkNodeLabels(&bad, next.NodeLabels)
	if err := bad.Err(refusal.Invalid); err != nil {
		return err
	}
	if old != nil && old.Cluster != next.Cluster {
		if names := memberNames(s, old); names != "" {
			return refusal.OfField(refusal.WrongState, "cluster",
				"cannot change while the pool has members (%s); take them out first, or make another pool", names)
		}
	}
	usual := inventory.IndexOf(s).UsualMember(next.Name, next.Cluster)
	for _, r := range recordsOf(s, next) {
		if err := inventory.Disagreement(r.Instance, usual.Instance); err != nil {
			return err
		}
	}
	return nil
}

func checkDelete(s *ledger.Snapshot, old *musterv1.MachinePool) error {
	if names := memberNames(s, old); names != "" {
		return refusal.New(refusal.WrongState, "the machine pool %[1]s has members (%[2]s); "+
			"take them out first with muster set --where pool=%[1]s --pool ''", old.Name, names)
	}
	return nil
}

// recordsOf returns the records of a pool's members, in order of name.
func recordsOf(s *ledger.Snapshot, pool *musterv1.MachinePool) []*inventory.Record {
	return sortedByName(inventory.IndexOf(s).Find(record.ByPool.Of(pool.Name), inventory.MembersOf(pool.Cluster)))
}

func memberNames(s *ledger.Snapshot, pool *musterv1.MachinePool) string {
	return inventory.Enumerate(recordsOf(s, pool), (*inventory.Record).GetName)
}

func checkSizes(bad *refusal.Fields, pool *musterv1.MachinePool) {
	if pool.MinSize < 0 {
		bad.Add("minSize", "%d is negative; use 0 to let every member be switched off", pool.MinSize)
	}
	switch {
	case pool.MaxSize == nil:
	case *pool.MaxSize < 1:
		bad.Add("maxSize", "%d would let no member be on; leave it out for every member, or pause the pool", *pool.MaxSize)
	case *pool.MaxSize < pool.MinSize:
		bad.Add("maxSize", "%d is less than minSize, %d; raise it, or lower minSize", *pool.MaxSize, pool.MinSize)
	}
}

func checkDurations(bad *refusal.Fields, pool *musterv1.MachinePool) {
	for _, field := range []struct {
		path             string
		value            **durationpb.Duration
		least, byDefault time.Duration
	}{
		{"bootTimeout", &pool.BootTimeout, time.Second, 12 * time.Minute},
		{"shutdownTimeout", &pool.ShutdownTimeout, time.Second, 5 * time.Minute},
		{"startInterval", &pool.StartInterval, 0, 5 * time.Second},
		{"minOffTime", &pool.MinOffTime, 0, 3 * time.Minute},
	} {
		*field.value = cmp.Or(*field.value, durationpb.New(field.byDefault))
		if value := (*field.value).AsDuration(); value < field.least || value > maxDuration {
			bad.Add(field.path, "%v is not valid; use from %v to 24h, or leave it out for %v", value, field.least, field.byDefault)
		}
	}
}

func checkAllocatable(bad *refusal.Fields, allocatable map[string]string) {
	if len(allocatable) > maxResources {
		bad.Add("allocatable", "has %d resources; list at most %d", len(allocatable), maxResources)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(allocatable)) {
		if problem := resourceProblem(name, allocatable[name]); problem != "" {
			bad.Add("allocatable", "%s", problem)
		}
	}
}

// plainQuantity leaves out exponents and long numbers, which resource.ParseQuantity can spend minutes on.
var plainQuantity = regexp.MustCompile(`^[0-9]{1,18}(\.[0-9]{1,9})?[a-zA-Z]{0,2}$`)

func resourceProblem(name, value string) string {
	isStandard := slices.Contains([]string{"cpu", "memory", "pods", "ephemeral-storage"}, name) ||
		strings.HasPrefix(name, "hugepages-") || strings.HasPrefix(name, "attachable-volumes-")
	if len(content.IsLabelKey(name)) > 0 || !isStandard && !strings.Contains(name, "/") {
		return refusal.Quote(name) + " is not a resource; use cpu, memory, pods, ephemeral-storage or a name such as nvidia.com/gpu"
	}
	given := name + "=" + refusal.Quote(value)
	notQuantity := given + " is not a quantity; write it as Kubernetes does, such as 64, 500m or 512Gi"
	if !plainQuantity.MatchString(value) {
		return notQuantity
	}
	quantity, err := resource.ParseQuantity(value)
	_, isWhole := quantity.AsScale(0)
	switch {
	case err != nil:
		return notQuantity
	case name == "memory" && quantity.CmpInt64(1<<20) < 0:
		return given + " is less than a mebibyte; give it a unit, as in 512Gi"
	case (name == "cpu" || name == "pods") && quantity.IsZero():
		return given + " would let no pod run; give what kubectl describe node shows under Allocatable"
	case (name == "pods" || !isStandard) && !isWhole:
		return given + " is not a whole number; give a count, such as 8"
	default:
		return ""
	}
}

func checkNodeLabels(bad *refusal.Fields, labels map[string]string) {
	if len(labels) > maxNodeLabels {
		bad.Add("nodeLabels", "has %d labels; list at most %d", len(labels), maxNodeLabels)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(content.IsLabelKey(key)) > 0 || len(content.IsLabelValue(labels[key])) > 0 {
			bad.Add("nodeLabels", "%s is not a valid label; write it as kubectl get nodes --show-labels does",
				refusal.Quote(key+"="+labels[key]))
		}
	}
}
