package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// Every record is compared with each term and value of a selector.
	maxSelectorTerms  = 100
	maxSelectorValues = 1000
)

// List returns one page of records, in order of name.
func (inv *Inventory) List(ctx context.Context, caller auth.Caller, req *musterv1.ListInstancesRequest) (*musterv1.ListInstancesResponse, error) {
	keep, err := listFilter(caller, req)
	if err != nil {
		return nil, err
	}
	query := fmt.Sprintf("%q %d", []string{req.Cluster, req.Zone, req.Rack, req.LabelSelector}, req.State)
	size, start, err := page.Read(req, query, page.DefaultSize)
	if err != nil {
		return nil, err
	}
	ix, err := inv.Read(ctx)
	if err != nil {
		return nil, err
	}

	// Only the first page counts the matches, or a full listing would be quadratic.
	counting := req.PageToken == ""
	resp := new(musterv1.ListInstancesResponse)
	total, bytes := start.Total, 0
	var next *Record
	seen := 0
	for r := range ix.from(position{start.Name, start.Seq}) {
		if seen%256 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		seen++
		if !keep(r) {
			continue
		}
		if counting {
			total++
		}
		if len(resp.Instances) < size && bytes < page.MaxBytes {
			resp.Instances = append(resp.Instances, r.Instance)
			bytes += proto.Size(r.Instance)
		} else if next == nil {
			next = r
		} else if !counting {
			break
		}
	}
	resp.TotalSize = int32(total)
	if next != nil {
		resp.NextPageToken = page.Cursor{Seq: next.seq, Total: total, Name: next.Name}.Token(query)
	}
	return resp, nil
}

func listFilter(caller auth.Caller, req *musterv1.ListInstancesRequest) (func(*Record) bool, error) {
	var bad refusal.Fields
	selector, problem := parseSelector(req.LabelSelector)
	if problem != "" {
		bad.Add("labelSelector", "%s", problem)
	}
	for _, state := range req.State {
		if state < record.Pending || state > record.Retired {
			bad.Add("state", "must be PENDING, ACTIVE or RETIRED")
		}
	}
	cluster, err := caller.Scope(req.Cluster)
	if err != nil {
		return nil, err
	}
	return func(r *Record) bool {
		return caller.Sees(r.Cluster) &&
			(len(req.State) == 0 && r.Live() || slices.Contains(req.State, r.State)) &&
			(req.Cluster == "" || r.Cluster == cluster) &&
			(req.Zone == "" || r.Zone == req.Zone) &&
			(req.Rack == "" || r.Rack == req.Rack) &&
			selector.Matches(labels.Set(r.Labels))
	}, bad.Err(refusal.Invalid)
}

func parseSelector(text string) (_ labels.Selector, problem string) {
	tooLong := fmt.Sprintf("is too long; a selector has at most %d terms and %d values in all", maxSelectorTerms, maxSelectorValues)
	if strings.Count(text, ",") >= maxSelectorValues {
		return nil, tooLong
	}
	terms, err := labels.ParseToRequirements(text)
	switch {
	case err != nil:
		return nil, fmt.Sprintf("%s is not a selector (%.200s); write it like example.com/gpu=a100,tier!=edge", refusal.Quote(text), err)
	case len(terms) > maxSelectorTerms:
		return nil, tooLong
	default:
		return labels.NewSelector().Add(terms...), ""
	}
}
