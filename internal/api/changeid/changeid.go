// Package changeid carries a change's id and reason in the headers of a request.
package changeid

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/grpc/metadata"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// The headers. A write's response has Header too.
const (
	Header       = "Muster-Change-Id"
	ReasonHeader = "Muster-Reason"
)

const maxReasonBytes = 256

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// lastMicro is the time in the latest id.
var lastMicro atomic.Int64

// New returns a new id. It begins with the time, because the log's index of ids is cheap to write only in order.
func New() string {
	for {
		last := lastMicro.Load()
		micro := max(time.Now().UnixMicro(), last+1)
		if lastMicro.CompareAndSwap(last, micro) {
			return "c-" + strconv.FormatInt(micro, 16) + strconv.FormatInt(1<<20|rand.Int64N(1<<20), 16)[1:]
		}
	}
}

// Outgoing returns a context whose gRPC calls are all a part of one change. The reason may be empty.
func Outgoing(ctx context.Context, id, reason string) context.Context {
	// A gRPC header holds only ASCII.
	return metadata.AppendToOutgoingContext(ctx, Header, id, ReasonHeader, url.PathEscape(reason))
}

// Read returns the id and the reason in a request's headers. If there is no id, it makes one.
func Read(header func(name string) []string) (id, reason string, _ error) {
	var bad refusal.Fields
	id = strings.Join(header(Header), ",")
	if id == "" {
		id = New()
	} else if !validID.MatchString(id) {
		bad.Add(Header, "%s is not valid; send one id of at most 63 letters, digits, '-', '_' and '.'", refusal.Quote(id))
	}

	reason = strings.Join(header(ReasonHeader), ", ")
	if decoded, err := url.PathUnescape(reason); err == nil { // "50% done" is not encoded, and stays as it is
		reason = decoded
	}
	reason = strings.TrimSpace(reason)
	if err := CheckReason(reason); err != nil {
		bad.Add(ReasonHeader, "%v", err)
	}
	return id, reason, bad.Err(refusal.Invalid)
}

// CheckReason says what is wrong with a reason.
func CheckReason(reason string) error {
	switch {
	case len(reason) > maxReasonBytes:
		return fmt.Errorf("%d bytes are over the limit of %d; shorten it", len(reason), maxReasonBytes)
	case !utf8.ValidString(reason) || strings.ContainsFunc(reason, unicode.IsControl):
		return fmt.Errorf("%s is not one line of UTF-8; remove its control characters", refusal.Quote(reason))
	}
	return nil
}
