package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// These are the roles. The server decides which methods each may call.
const (
	Admin       = "admin"
	Operator    = "operator"
	Provisioner = "provisioner"
	Deployer    = "deployer"
	Editor      = "editor"
	Viewer      = "viewer"
	Auditor     = "auditor"
	Backup      = "backup"
	CCM         = "ccm"
	Enroll      = "enroll"
	Boot        = "boot"
)

// Roles lists every role.
var Roles = []string{Admin, Operator, Provisioner, Deployer, Editor, Viewer, Auditor, Backup, CCM, Enroll, Boot}

// MachineRoles are those of shims and booting machines. Each of them is its holder's only grant.
var MachineRoles = []string{CCM, Enroll, Boot}

// whyUnconfined has the roles that cannot be confined to a cluster.
var whyUnconfined = map[string]string{
	Admin:   "cannot confine an admin, who can make any token; use the role editor",
	Auditor: "cannot confine an auditor, who reads every token and change; use the role viewer",
	Backup:  "cannot confine the role backup, because a backup has every cluster",
}

// maxGrants keeps a token's row, and each check of it, small.
const maxGrants = 100

// A Grant is a role in one cluster, or in all of them if Cluster is empty.
type Grant struct{ Role, Cluster string }

// String returns ROLE or ROLE:CLUSTER.
func (g Grant) String() string { return strings.TrimSuffix(g.Role+":"+g.Cluster, ":") }

// Check says what is wrong with a grant. Its error names the field role or cluster.
func (g Grant) Check() (bad refusal.Fields) {
	if !slices.Contains(Roles, g.Role) {
		bad.Add("role", "%s is not a role; %s", refusal.Quote(g.Role), refusal.Suggest(g.Role, Roles))
	}
	if len(content.IsLabelValue(g.Cluster)) > 0 {
		bad.Add("cluster", "%s is not valid; use at most 63 letters, digits, '-', '_' and '.'", refusal.Quote(g.Cluster))
	}
	if why := whyUnconfined[g.Role]; why != "" && g.Cluster != "" {
		bad.Add("cluster", "%s", why)
	}
	return bad
}

// Grants are all that a token or a person may do.
type Grants []Grant

// ParseGrants reads grants such as operator:gpu and viewer, in any letter case. It sorts them, and drops repeated ones.
func ParseGrants(texts ...string) (grants Grants, _ error) {
	for _, text := range texts {
		role, cluster, isConfined := strings.Cut(strings.ToLower(text), ":")
		grant := Grant{strings.TrimSpace(role), strings.TrimSpace(cluster)}
		if bad := grant.Check(); len(bad) > 0 {
			return nil, errors.New(bad[0].Problem)
		}
		if isConfined && grant.Cluster == "" {
			return nil, fmt.Errorf("%s lacks a cluster after its colon; name one, or leave the colon out for all clusters", refusal.Quote(text))
		}
		grants = append(grants, grant)
	}
	slices.SortFunc(grants, func(a, b Grant) int { return strings.Compare(a.String(), b.String()) })
	grants = slices.Compact(grants)
	switch {
	case len(grants) > maxGrants:
		return nil, fmt.Errorf("there are %d grants, and the limit is %d; use some that are not confined", len(grants), maxGrants)
	case len(grants) > 1 && grants.Have(MachineRoles...):
		return nil, fmt.Errorf("the roles ccm, enroll and boot go with no other grant, and these are %s; keep one", grants)
	}
	return grants, nil
}

// Texts returns what ParseGrants reads.
func (grants Grants) Texts() (texts []string) {
	for _, g := range grants {
		texts = append(texts, g.String())
	}
	return texts
}

func (grants Grants) String() string { return strings.Join(grants.Texts(), ", ") }

// Have reports whether one of the roles is granted, in any cluster.
func (grants Grants) Have(roles ...string) bool {
	return slices.ContainsFunc(grants, func(g Grant) bool { return slices.Contains(roles, g.Role) })
}

// HaveIn reports whether one of the roles is granted for what belongs to a cluster, or to none.
func (grants Grants) HaveIn(cluster string, roles ...string) bool {
	reach, isGranted := grants.Reach(roles...)
	return isGranted && reach.Has(cluster)
}

// Reach returns the clusters in which one of the roles is granted.
func (grants Grants) Reach(roles ...string) (reach Clusters, isGranted bool) {
	for _, g := range grants {
		switch {
		case !slices.Contains(roles, g.Role):
		case g.Cluster == "":
			return nil, true
		case !slices.Contains(reach, g.Cluster):
			reach = append(reach, g.Cluster)
		}
	}
	return reach, len(reach) > 0
}
