package nodeplan

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// Settings are the cloud-config's keys about Nodes. Start from DefaultSettings.
type Settings struct {
	// Cluster picks the records that count. Empty means only those without a cluster.
	Cluster string `yaml:"cluster"`
	// IPFamilies says which of a record's IPs a Node gets, and in which order.
	IPFamilies []string `yaml:"ipFamilies"`
	// TrustedNodeCIDRs are where a kubelet's --node-ip is accepted though the record lacks it.
	TrustedNodeCIDRs []string `yaml:"trustedNodeCIDRs"`
	// NodeSelector picks the Nodes that may be touched. Empty means all.
	NodeSelector string `yaml:"nodeSelector"`
	// AdoptNodes takes over Nodes that have neither a providerID nor the cloud taint.
	AdoptNodes bool `yaml:"adoptNodes"`
	// SyncTopology follows changes of zone, region and type after the first time.
	SyncTopology bool     `yaml:"syncTopology"`
	Deletion     Deletion `yaml:"deletion"`
	// ApproveServingCerts approves kubelets' serving certificates whose names and IPs are all in the record.
	ApproveServingCerts bool `yaml:"approveServingCerts"`
	// OutOfServiceTaint has Kubernetes release the pods and volumes of a Node whose BMC confirms that it is off.
	OutOfServiceTaint bool `yaml:"outOfServiceTaint"`
}

// Deletion says when a retired machine's Node may be deleted.
type Deletion struct {
	Enabled bool `yaml:"enabled"`
	// After is how long the Node must have been both not Ready and retired.
	After time.Duration `yaml:"after"`
	// MaxNodes may be deleted in any period of length Per.
	MaxNodes int           `yaml:"maxNodes"`
	Per      time.Duration `yaml:"per"`
	// ControlPlane includes control-plane and etcd Nodes.
	ControlPlane bool `yaml:"controlPlane"`
}

// DefaultSettings returns the values of the keys that a cloud-config leaves out.
func DefaultSettings() Settings {
	return Settings{
		IPFamilies:   []string{ipv4, ipv6},
		SyncTopology: true,
		Deletion:     Deletion{Enabled: true, After: 15 * time.Minute, MaxNodes: 10, Per: 10 * time.Minute},
	}
}

// A Planner makes plans under valid settings.
type Planner struct {
	Settings
	selector labels.Selector
	trusted  []netip.Prefix
}

// NewPlanner reports every problem with the settings at once.
func NewPlanner(settings Settings) (*Planner, error) {
	p := &Planner{Settings: settings}
	var bad refusal.Fields

	if len(content.IsLabelValue(settings.Cluster)) > 0 {
		bad.Add("cluster", "%s cannot be any record's cluster; use letters, digits, '-', '_' and '.'",
			refusal.Quote(settings.Cluster))
	}
	p.IPFamilies = nil
	for i, family := range settings.IPFamilies {
		family = strings.Replace(strings.ToUpper(family), "V", "v", 1)
		if family != ipv4 && family != ipv6 || slices.Contains(p.IPFamilies, family) {
			bad.Add(fmt.Sprintf("ipFamilies[%d]", i), "must be IPv4 or IPv6, each at most once")
		}
		p.IPFamilies = append(p.IPFamilies, family)
	}
	if len(p.IPFamilies) == 0 {
		bad.Add("ipFamilies", "is empty; list IPv4, IPv6 or both")
	}
	for i, cidr := range settings.TrustedNodeCIDRs {
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil {
			bad.Add(fmt.Sprintf("trustedNodeCIDRs[%d]", i),
				"%s is not a CIDR; write it like 192.0.2.0/24", refusal.Quote(cidr))
		}
		p.trusted = append(p.trusted, prefix)
	}
	var err error
	p.selector, err = labels.Parse(settings.NodeSelector)
	if err != nil {
		bad.Add("nodeSelector", "is not a label selector (%v); write it like example.com/site=fra", err)
	}

	if settings.Deletion.After < 0 {
		bad.Add("deletion.after", "is negative; give a duration such as 15m")
	}
	if settings.Deletion.MaxNodes < 1 {
		bad.Add("deletion.maxNodes", "must be at least 1; to delete nothing, set deletion.enabled to false")
	}
	if settings.Deletion.Per <= 0 {
		bad.Add("deletion.per", "must be more than zero, such as 10m")
	}
	return p, bad.Err(refusal.Invalid)
}
