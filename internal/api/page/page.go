// Package page encodes and decodes the page tokens that all list methods use.
package page

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

const (
	// DefaultSize is for a request without a pageSize.
	DefaultSize = 500
	// MaxBytes ends a page early if it grows this large. By default, gRPC clients accept messages of at most 4 MiB.
	MaxBytes = 3 << 20

	maxSize = 5000
)

// A Cursor is where a page starts. It holds a sort key instead of an offset, so a write between two pages does not
// make other entries repeat or go missing.
type Cursor struct {
	Seq   uint64
	Total uint32 // as counted for the first page
	Name  string
}

// A token is a checksum (4 bytes), Seq (8), Total (4) and Name.
const tokenHeader = 16

// Token encodes the cursor. The checksum also covers the query, so Read rejects the token for any other query.
func (c Cursor) Token(query string) string {
	raw := binary.BigEndian.AppendUint64(make([]byte, 4), c.Seq)
	raw = append(binary.BigEndian.AppendUint32(raw, c.Total), c.Name...)
	binary.BigEndian.PutUint32(raw, checksum(query, raw[4:]))
	return base64.RawURLEncoding.EncodeToString(raw)
}

func checksum(query string, body []byte) uint32 {
	return crc32.ChecksumIEEE(append([]byte(query), body...))
}

// A Request asks for one page.
type Request interface {
	GetPageSize() int32
	GetPageToken() string
}

// Read returns the size of the page that a request asks for, and where it starts.
func Read(req Request, query string, defaultSize int) (size int, start Cursor, err error) {
	var bad refusal.Fields
	if req.GetPageSize() < 0 {
		bad.Add("pageSize", "%d is negative; leave it out for the default", req.GetPageSize())
	}
	if req.GetPageToken() != "" {
		raw, err := base64.RawURLEncoding.DecodeString(req.GetPageToken())
		if err != nil || len(raw) < tokenHeader || binary.BigEndian.Uint32(raw) != checksum(query, raw[4:]) {
			bad.Add("pageToken", "is not from this listing; "+
				"send the last page's nextPageToken with the same filters, or start again without it")
		} else {
			start = Cursor{binary.BigEndian.Uint64(raw[4:]), binary.BigEndian.Uint32(raw[12:]), string(raw[tokenHeader:])}
		}
	}
	return cmp.Or(min(int(req.GetPageSize()), maxSize), defaultSize), start, bad.Err(refusal.Invalid)
}
