package token

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// normalize checks a new token, and returns it as it is to be stored.
func normalize(in *musterv1.Token, now time.Time) (*musterv1.Token, error) {
	fold := func(s string) string { return strings.ToLower(strings.TrimSpace(s)) }
	token := &musterv1.Token{
		Name: fold(in.GetName()), Role: fold(in.GetRole()), Cluster: fold(in.GetCluster()),
		Region: strings.TrimSpace(in.GetRegion()), Zone: strings.TrimSpace(in.GetZone()),
		Rack: strings.TrimSpace(in.GetRack()), BootProfile: strings.TrimSpace(in.GetBootProfile()),
		AutoApprove: in.GetAutoApprove(), Instance: in.GetInstance(), Scale: in.GetScale(),
		ExpireTime: in.GetExpireTime(), CreateTime: timestamppb.New(now.Truncate(time.Second)),
	}
	bad := setGrants(token, in.GetGrants())
	for _, field := range []struct{ path, value string }{
		{"name", token.Name}, {"region", token.Region}, {"zone", token.Zone},
		{"rack", token.Rack}, {"bootProfile", token.BootProfile},
	} {
		if len(content.IsLabelValue(field.value)) > 0 || secretPattern.MatchString(field.value) {
			bad.Add(field.path,
				"%s is not valid; use at most 63 letters, digits, '-', '_' and '.'", refusal.Quote(field.value))
		}
	}
	if slices.Contains([]string{DevActor, SeedActor, BMCActor}, token.Name) {
		bad.Add("name", "%s is reserved for changes made without a token; choose another name", token.Name)
	}
	if secretPattern.MatchString(strings.Join(token.Grants, " ")) {
		bad.Add("cluster", "is not valid, because it looks like a token's secret")
	}
	if token.Role != auth.Enroll && token.Role != auth.Boot && token.Region+token.Zone+token.Rack+token.BootProfile != "" {
		bad.Add("role", "must be enroll or boot, for a token with a region, zone, rack or bootProfile")
	}
	if token.Role != auth.Enroll && token.AutoApprove {
		bad.Add("role", "must be enroll, for a token with autoApprove")
	}
	if token.Role != auth.Boot && token.Instance != "" {
		bad.Add("role", "must be boot, for a token with an instance")
	}
	if token.Scale && (token.Role != auth.CCM || token.Cluster == "") {
		bad.Add("scale", "needs the role ccm and a cluster, because it lets a shim switch that cluster's machines off")
	}
	if token.Cluster == "" && in.GetCluster() != "" {
		bad.Add("cluster", "is blank; name a cluster, or leave it out for a token that works in all clusters")
	}

	field := "expireTime"
	if in.GetTtl() != nil {
		field = "ttl"
		if token.ExpireTime != nil {
			bad.Add(field, "cannot be set together with expireTime; remove one of them")
		}
		token.ExpireTime = timestamppb.New(now.Add(in.Ttl.AsDuration()))
	}
	if token.ExpireTime != nil && (!token.ExpireTime.IsValid() || !token.ExpireTime.AsTime().After(now)) {
		bad.Add(field, "must end in the future; leave it out for a token that never expires")
	}

	if token.Name == "" {
		stem := strings.TrimSuffix(cmp.Or(token.Role, "token")+"-"+token.Cluster[:min(len(token.Cluster), 16)], "-")
		token.Name = stem + "-" + strings.ToLower(rand.Text()[:6])
	}
	return token, bad.Err(refusal.Invalid)
}

// setGrants gives a token its grants. One grant is also its role and cluster, and several leave those two empty.
func setGrants(token *musterv1.Token, texts []string) (bad refusal.Fields) {
	single := auth.Grant{Role: token.Role, Cluster: token.Cluster}
	if len(texts) == 0 {
		token.Grants = []string{single.String()}
		return single.Check()
	}
	grants, err := auth.ParseGrants(texts...)
	switch {
	case err != nil:
		bad.Add("grants", "%v", err)
	case single != auth.Grant{} && !slices.Equal(grants, auth.Grants{single}):
		bad.Add("grants", "cannot be given together with a role or a cluster; write each as ROLE or ROLE:CLUSTER")
	case len(grants) == 1:
		token.Role, token.Cluster = grants[0].Role, grants[0].Cluster
	}
	token.Grants = grants.Texts()
	return bad
}
