package token

import (
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/api/validate/content"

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
	var bad refusal.Fields
	for _, field := range []struct{ path, value string }{
		{"name", token.Name}, {"cluster", token.Cluster}, {"region", token.Region}, {"zone", token.Zone},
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
	if !slices.Contains(Roles, token.Role) {
		bad.Add("role", "%s is not a role; %s", refusal.Quote(token.Role), refusal.Suggest(token.Role, Roles))
	}
	if token.Role == Admin && token.Cluster != "" {
		bad.Add("cluster", "cannot confine an admin, who can make any token; use the role editor")
	}
	if token.Role != Enroll && token.Role != Boot && token.Region+token.Zone+token.Rack+token.BootProfile != "" {
		bad.Add("role", "must be enroll or boot, for a token with a region, zone, rack or bootProfile")
	}
	if token.Role != Enroll && token.AutoApprove {
		bad.Add("role", "must be enroll, for a token with autoApprove")
	}
	if token.Role != Boot && token.Instance != "" {
		bad.Add("role", "must be boot, for a token with an instance")
	}
	if token.Scale && (token.Role != CCM || token.Cluster == "") {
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
		stem := strings.TrimSuffix(token.Role+"-"+token.Cluster[:min(len(token.Cluster), 16)], "-")
		token.Name = stem + "-" + strings.ToLower(rand.Text()[:6])
	}
	return token, bad.Err(refusal.Invalid)
}
