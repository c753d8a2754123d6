package netbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strconv"
)

const (
	pageSize = 1000
	// maxObjects is as many machines as the daemon takes in one import.
	maxObjects = 200_000
	// listAttempts lets a listing succeed although someone edits NetBox during it.
	listAttempts = 3
)

type page[T any] struct {
	Count   *int `json:"count"`
	Results []T  `json:"results"`
}

type identified interface{ id() int64 }

var errShifted = errors.New("its pages do not add up, so some objects may be missing or repeated; " +
	"if nobody is editing NetBox, check for a cache or proxy in front of it")

// list returns every object of a listing, in order of id.
func list[T identified](ctx context.Context, c *Client, path string, filters url.Values) (all []T, err error) {
	for range listAttempts {
		all, err = listOnce[T](ctx, c, path, filters)
		if !errors.Is(err, errShifted) {
			return all, err
		}
	}
	return nil, fmt.Errorf("NetBox's %s: %w", path, err)
}

// listOnce asks for the objects after the last id, because pages by offset skip and repeat. Each page's
// count is then how many objects remain. The URL of the next page is not followed, since a proxy may have the wrong host in it.
func listOnce[T identified](ctx context.Context, c *Client, path string, filters url.Values) (all []T, _ error) {
	query := url.Values{"ordering": {"id"}, "limit": {strconv.Itoa(pageSize)}}
	maps.Copy(query, filters)
	var last int64
	for total := -1; len(all) != total; {
		var p page[T]
		if err := c.get(ctx, path, query, &p); err != nil {
			return nil, err
		}
		switch {
		case p.Count == nil || p.Results == nil:
			return nil, fmt.Errorf("the answer for %s is not a list of NetBox's; check the URL", path)
		case *p.Count > maxObjects:
			return nil, fmt.Errorf("NetBox's %s has %d objects, and the limit is %d; add a --filter", path, *p.Count, maxObjects)
		case total < 0:
			total = *p.Count
		}
		if len(all)+*p.Count != total || len(p.Results) > *p.Count || len(p.Results) == 0 && *p.Count > 0 {
			return nil, errShifted
		}
		for _, object := range p.Results {
			if object.id() <= last {
				return nil, errShifted
			}
			last = object.id()
		}
		all = append(all, p.Results...)
		query.Set("id__gt", strconv.FormatInt(last, 10))
	}
	return all, nil
}

// count returns how many objects a listing has.
func (c *Client) count(ctx context.Context, path string, filters url.Values) (int, error) {
	query := url.Values{"limit": {"1"}, "brief": {"1"}}
	maps.Copy(query, filters)
	var p page[struct{}]
	if err := c.get(ctx, path, query, &p); err != nil {
		return 0, err
	}
	if p.Count == nil {
		return 0, fmt.Errorf("the answer for %s is not a list of NetBox's; check the URL", path)
	}
	return *p.Count, nil
}
