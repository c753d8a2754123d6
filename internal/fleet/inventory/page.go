package inventory

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/page"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Page returns one page of the records that keep accepts, in order of name. Its tokens are valid for the same query.
func (ix *Index) Page(ctx context.Context, req page.Request, query string, keep func(*Record) bool) (*musterv1.ListInstancesResponse, error) {
	size, start, err := page.Read(req, query, page.DefaultSize)
	if err != nil {
		return nil, err
	}

	// Only the first page counts the matches, or a full listing would be quadratic.
	counting := req.GetPageToken() == ""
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
