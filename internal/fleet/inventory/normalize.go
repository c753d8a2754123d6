package inventory

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The limits on one record.
const (
	maxAliases   = 16
	maxAddresses = 64
	maxMACs      = 64
	maxLabels    = 256
	maxTaints    = 64
	maxText      = 512
)

// A checker normalises the fields of a record, and collects what is wrong with them.
type checker struct {
	refusal.Fields
}

// normalize returns the input fields of a record in their stored form. It does
// not judge them against other records, and it fills in no id or providerId.
func normalize(in *musterv1.Instance) (*musterv1.Instance, error) {
	var c checker
	out := c.instance(in)
	return out, c.Err(refusal.Invalid)
}

func (c *checker) instance(in *musterv1.Instance) *musterv1.Instance {
	out := &musterv1.Instance{
		Id:           c.word("id", in.GetId()),
		Name:         c.name(in.GetName()),
		Cluster:      fold(c.word("cluster", in.GetCluster())),
		Region:       c.word("region", in.GetRegion()),
		Zone:         c.word("zone", in.GetZone()),
		Rack:         c.word("rack", in.GetRack()),
		InstanceType: c.word("instanceType", in.GetInstanceType()),
		Addresses:    c.addresses(in.GetAddresses()),
		Hardware:     c.hardware(in.GetHardware()),
		Labels:       c.labels(in.GetLabels()),
		Taints:       c.taints(in.GetTaints()),
		ProviderId:   c.text("providerId", in.GetProviderId()),
		Bmc:          c.bmc(in.GetBmc()),
		BootProfile:  c.word("bootProfile", in.GetBootProfile()),
		Source:       c.word("source", in.GetSource()),
	}
	out.Aliases = c.aliases(in.GetAliases(), out.Name)
	if strings.Contains(out.ProviderId, " ") {
		c.Add("providerId", "%s has a space; copy the Node's spec.providerID exactly", refusal.Quote(out.ProviderId))
	}
	if id, ours := nodekeys.ParseProviderID(out.ProviderId); ours {
		if out.Id == "" && id != "" && len(content.IsLabelValue(id)) == 0 {
			out.Id = id // the way to register a machine again for a Node that muster once served
		} else if out.Id == "" || !strings.EqualFold(id, out.Id) {
			c.Add("providerId", "%s would be another instance's; after %s must come this one's id",
				refusal.Quote(out.ProviderId), nodekeys.ProviderScheme)
		}
	}
	return out
}

func item(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

func (c *checker) within(path string, count, limit int) bool {
	if count > limit {
		c.Add(path, "%d entries are over the limit of %d; remove some", count, limit)
	}
	return count <= limit
}

// word checks a value that must be fit for a Kubernetes label.
func (c *checker) word(path, value string) string {
	value = strings.TrimSpace(value)
	if value != "" && len(content.IsLabelValue(value)) > 0 {
		c.Add(path, "%s is not valid; use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end%s",
			refusal.Quote(value), suchAs(slug(value, notInWord), content.IsLabelValue))
	}
	return value
}

func (c *checker) dnsName(path, value string) string {
	name := foldName(value)
	if len(content.IsDNS1123Subdomain(name)) > 0 {
		c.Add(path, "%s is not a DNS name; use at most 253 letters, digits, '-' and '.', with a letter or digit at each end of each part%s",
			refusal.Quote(value), suchAs(slug(name, notInName), content.IsDNS1123Subdomain))
	}
	return name
}

func (c *checker) name(value string) string {
	if strings.TrimSpace(value) == "" {
		c.Add("name", "is required; give the machine's host name")
		return ""
	}
	return c.dnsName("name", value)
}

func (c *checker) aliases(in []string, name string) (out []string) {
	if !c.within("aliases", len(in), maxAliases) {
		return nil
	}
	for i, alias := range in {
		if alias = c.dnsName(item("aliases", i), alias); alias != name && !slices.Contains(out, alias) {
			out = append(out, alias)
		}
	}
	return out
}

// text checks a value whose form is up to someone else.
func (c *checker) text(path, value string) string {
	value = strings.TrimSpace(value)
	if len(value) > maxText {
		c.Add(path, "%d bytes are over the limit of %d; shorten it", len(value), maxText)
	} else if strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }) {
		c.Add(path, "%s has unprintable characters; remove them", refusal.Quote(value))
	}
	return value
}

// bmc never repeats a URL in a message, since it may hold a password.
func (c *checker) bmc(in *musterv1.Bmc) *musterv1.Bmc {
	out := &musterv1.Bmc{Url: bmc.WithScheme(strings.TrimSpace(in.GetUrl())), Credentials: c.word("bmc.credentials", in.GetCredentials())}
	if out.Url == "" && out.Credentials == "" {
		return nil
	}
	if err := bmc.CheckURL(out.Url); err != nil {
		c.Add("bmc.url", "%v", err)
	} else {
		c.text("bmc.url", out.Url)
	}
	return out
}

var (
	notInWord = regexp.MustCompile(`[^A-Za-z0-9_.]+`)
	notInName = regexp.MustCompile(`[^a-z0-9.]+`)
)

// slug makes a likely valid value out of one for display, such as "PowerEdge™ R660".
func slug(value string, unwanted *regexp.Regexp) string {
	value = unwanted.ReplaceAllString(value[:min(len(value), maxText)], "-")
	value = strings.TrimLeft(value, "-_.")
	return strings.TrimRight(value[:min(len(value), content.LabelValueMaxLength)], "-_.")
}

func suchAs(candidate string, check func(string) []string) string {
	if candidate == "" || len(check(candidate)) > 0 {
		return ""
	}
	return ", such as " + strconv.Quote(candidate)
}

// spelling returns the known word that value is, in any letter case.
func spelling(value string, known []string) (string, bool) {
	i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, strings.TrimSpace(value)) })
	if i < 0 {
		return value, false
	}
	return known[i], true
}
