package inventory

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// A cursor is where a page starts. It names a position rather than an offset,
// so that writes between pages make no other record repeat or go missing.
type cursor struct {
	Seq   uint64
	Total uint32 // as counted for the first page
	Name  string
}

// A token is a checksum (4 bytes), Seq (8), Total (4) and Name. The checksum
// also covers the query, so the token fits no other.
const tokenHeader = 16

func (c cursor) token(query string) string {
	raw := binary.BigEndian.AppendUint64(make([]byte, 4), c.Seq)
	raw = append(binary.BigEndian.AppendUint32(raw, c.Total), c.Name...)
	binary.BigEndian.PutUint32(raw, checksum(query, raw[4:]))
	return base64.RawURLEncoding.EncodeToString(raw)
}

func checksum(query string, body []byte) uint32 {
	return crc32.ChecksumIEEE(append([]byte(query), body...))
}

type pageRequest interface {
	GetPageSize() int32
	GetPageToken() string
}

func readPage(req pageRequest, query string, defaultSize int) (size int, start cursor, err error) {
	const maxSize = 5000
	var bad refusal.Fields
	if req.GetPageSize() < 0 {
		bad.Add("pageSize", "%d is negative; leave it out for the default of %d", req.GetPageSize(), defaultSize)
	}
	if req.GetPageToken() != "" {
		raw, err := base64.RawURLEncoding.DecodeString(req.GetPageToken())
		if err != nil || len(raw) < tokenHeader || binary.BigEndian.Uint32(raw) != checksum(query, raw[4:]) {
			bad.Add("pageToken", "is not from this listing; send the last page's nextPageToken with the same filters, or start again without it")
		} else {
			start = cursor{binary.BigEndian.Uint64(raw[4:]), binary.BigEndian.Uint32(raw[12:]), string(raw[tokenHeader:])}
		}
	}
	return min(cmp.Or(int(req.GetPageSize()), defaultSize), maxSize), start, bad.Err(refusal.Invalid)
}
