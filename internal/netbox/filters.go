package netbox

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// ownParameters are those that would change the form of the answer, or its pages.
var ownParameters = []string{"limit", "offset", "start", "ordering", "id__gt", "brief", "fields", "omit", "exclude", "include", "format"}

// ParseFilters reads filters that are written KEY=VALUE.
func ParseFilters(typed []string) (url.Values, error) {
	filters := url.Values{}
	for _, text := range typed {
		key, value, _ := strings.Cut(text, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		switch {
		case key == "" || value == "": // NetBox would ignore it
			return nil, fmt.Errorf("--filter: %s needs a key and a value, as in role=server", refusal.Quote(text))
		case slices.Contains(ownParameters, key):
			return nil, fmt.Errorf("--filter: %s is no filter of machines; leave it out", key)
		}
		filters.Add(key, value)
	}
	return filters, nil
}

// tryFilters returns how many machines of a kind there are, and the result of whyNotFilterable.
// That compares counts, so it is repeated if a machine is added or deleted meanwhile.
func (c *Client) tryFilters(ctx context.Context, kind Kind, filters url.Values) (total int, why string, err error) {
	const attempts = 3
	for range attempts {
		total, err = c.count(ctx, kind.path, nil)
		if err != nil || total == 0 || len(filters) == 0 {
			return total, "", err
		}
		why, err = c.whyNotFilterable(ctx, kind, filters, total)
		if err != nil {
			return 0, "", err
		}
		if after, err := c.count(ctx, kind.path, nil); err != nil || after == total {
			return total, why, err
		}
	}
	return 0, "", fmt.Errorf("the number of %ss keeps changing, so --filter cannot be checked; try again later", kind.noun)
}

// whyNotFilterable says why NetBox would not apply some filter to a kind of machine. It is empty if it applies them all.
//
// NetBox ignores a filter that it does not know, and returns everything. Its schema is megabytes long and lacks the
// custom fields. So each filter is tried: one that is known refuses some value, or leaves some machine out.
func (c *Client) whyNotFilterable(ctx context.Context, kind Kind, filters url.Values, total int) (string, error) {
	for _, key := range slices.Sorted(maps.Keys(filters)) {
		count, err := c.count(ctx, kind.path, url.Values{key: filters[key]})
		if hasStatus(err, http.StatusBadRequest) {
			return err.Error(), nil
		}
		if err != nil {
			return "", err
		}
		if count != total {
			continue
		}
		// Every machine matches, or the filter was ignored. A filter of true or false ignores any other value.
		others := []string{"no-such-value-0"}
		if isBoolean := slices.Contains([]string{"true", "false", "1", "0"}, strings.ToLower(filters.Get(key))); isBoolean {
			others = append(others, "true", "false")
		}
		known, err := c.isApplied(ctx, kind, withoutNegation(key), others, total)
		if err != nil {
			return "", err
		}
		if !known {
			return fmt.Sprintf("NetBox ignores the filter %s for %ss", refusal.Quote(key+"="+filters.Get(key)), kind.noun), nil
		}
	}
	return "", nil
}

// isApplied reports whether a filter has an effect with any of some values.
func (c *Client) isApplied(ctx context.Context, kind Kind, key string, values []string, total int) (bool, error) {
	for _, value := range values {
		count, err := c.count(ctx, kind.path, url.Values{key: {value}})
		if hasStatus(err, http.StatusBadRequest) {
			return true, nil
		}
		if err != nil || count != total {
			return err == nil, err
		}
	}
	return false, nil
}

// withoutNegation returns name__ic for name__nic, since "is not no-such-value" rightly matches everything.
func withoutNegation(key string) string {
	for negated, plain := range map[string]string{"__n": "", "__nic": "__ic", "__nie": "__ie", "__nisw": "__isw", "__niew": "__iew"} {
		if field, found := strings.CutSuffix(key, negated); found {
			return field + plain
		}
	}
	return key
}
