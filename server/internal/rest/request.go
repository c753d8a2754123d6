package rest

import (
	"bytes"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/decode"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/rpc"
)

// An exchange is one REST request and its response.
type exchange struct {
	*rpc.Method
	w          http.ResponseWriter
	r          *http.Request
	pathValues map[string]string
	tooLarge   bool // the body was over its limit
}

func (e *exchange) gateRequest() gate.Request {
	return gate.Request{
		Protocol: "rest", Method: string(e.Descriptor.Name()), Rule: e.Rule, Authorization: e.r.Header.Values("Authorization"),
		Header: e.r.Header.Values, SetHeader: e.w.Header().Set,
	}
}

// decode fills a request from the body, the path and the query.
func (e *exchange) decode(req any) error {
	body, err := e.readBody(nil, rpc.MaxRequestBytes)
	if err != nil {
		return err
	}
	return e.decodeWith(body, req.(proto.Message))
}

// readBody returns the whole body, of which start has been read already.
func (e *exchange) readBody(start []byte, limit int64) ([]byte, error) {
	var err error
	body := bytes.NewBuffer(start)
	if e.r.ContentLength > limit {
		err = &http.MaxBytesError{Limit: limit}
	} else if e.r.ContentLength != 0 {
		body.Grow(max(0, int(e.r.ContentLength)-len(start)) + bytes.MinRead)
		_, err = body.ReadFrom(http.MaxBytesReader(e.w, e.r.Body, limit-int64(len(start))))
	}
	_, e.tooLarge = errors.AsType[*http.MaxBytesError](err)
	switch {
	case e.tooLarge:
		return nil, refusal.OfField(refusal.Invalid, "body", "is over the limit of %d MiB; send less", limit>>20)
	case err != nil:
		return nil, unreadableBody(err)
	}
	return bytes.TrimSpace(decode.Text(body.Bytes(), decode.UTF8)), nil
}

func unreadableBody(err error) error {
	return refusal.OfField(refusal.Invalid, "body", "could not be read (%v); send it again", err)
}

// decodeWith refuses whatever it would have to ignore, since a validateOnly that is ignored is a write.
func (e *exchange) decodeWith(body []byte, req proto.Message) error {
	var bad refusal.Fields
	if e.Route.Body == "" && len(body) > 0 && string(body) != "{}" {
		bad.Add("body", "%s takes none; use query parameters", e.r.Method)
	}
	if !utf8.ValidString(e.r.URL.Path) {
		bad.Add("path", "is not UTF-8; check its escapes")
	}
	query, err := url.ParseQuery(e.r.URL.RawQuery)
	if err != nil {
		bad.Add("query", "%.200v; separate parameters with & and escape their values", err)
	}
	if err := bad.Err(refusal.Invalid); err != nil {
		return err
	}

	if err := e.decodeBody(body, req.ProtoReflect(), query.Has("updateMask") || query.Has("update_mask")); err != nil {
		return err
	}
	for name, value := range e.pathValues {
		if err := runtime.PopulateFieldFromPath(req, name, value); err != nil {
			return err
		}
	}
	if err := ApplyQuery(query, req.ProtoReflect()); err != nil {
		return err
	}
	return e.applyIfMatch(req.ProtoReflect())
}

// applyIfMatch makes the header If-Match a write's etag.
func (e *exchange) applyIfMatch(req protoreflect.Message) error {
	header := strings.Join(e.r.Header.Values("If-Match"), ",")
	etag, field := strings.Trim(strings.TrimPrefix(header, "W/"), `"`), req.Descriptor().Fields().ByName("etag")
	switch {
	case e.r.Header["If-Match"] == nil || e.r.Method == http.MethodGet:
	case field == nil:
		return refusal.OfField(refusal.Invalid, "If-Match", "does not go with this route, which takes no etag; remove it")
	case header == "*" && e.r.Method != http.MethodPut: // only a PUT would create what is not there
	case etag == "" || strings.ContainsAny(etag, `*,"`):
		return refusal.OfField(refusal.Invalid, "If-Match", "%s is not one etag; send the one that you read", refusal.Quote(header))
	case req.Has(field) && req.Get(field).String() != etag:
		return refusal.OfField(refusal.Stale, "If-Match", "differs from the request's etag, so one of them is stale; send only the current one")
	default:
		req.Set(field, protoreflect.ValueOfString(etag))
	}
	return nil
}

// decodeBody reads the body as JSON, whatever Content-Type curl gave it.
func (e *exchange) decodeBody(body []byte, req protoreflect.Message, queryHasMask bool) (err error) {
	if e.Route.Body == "" || len(body) == 0 {
		return nil
	}
	target, fields := req, req.Descriptor().Fields()
	if e.Route.Body != "*" {
		target = req.Mutable(apijson.Field(req.Descriptor(), e.Route.Body)).Message()
	}
	clearField, mask := fields.ByName("clear"), fields.ByName("update_mask")
	var cleared []string
	_, isPut := req.Interface().(*musterv1.PutInstanceRequest) // it takes a null as left out
	if (clearField != nil || isPut) && !queryHasMask {
		body, cleared, err = takeCleared(body, target.Descriptor())
		if err != nil {
			return err
		}
	}
	if err := apijson.Unmarshal(body, target.Interface()); err != nil {
		return err
	}
	for _, path := range cleared {
		if !isPut {
			req.Mutable(clearField).List().Append(protoreflect.ValueOfString(path))
		}
	}
	if mask == nil || clearField != nil || queryHasMask {
		return nil
	}
	// A resource without maps or lists needs no more than a mask of the fields that the body names.
	named, err := runtime.FieldMaskFromRequestBody(bytes.NewReader(body), target.Interface())
	if err != nil {
		return refusal.OfField(refusal.Invalid, "body", "%.200v", err)
	}
	req.Set(mask, protoreflect.ValueOfMessage(named.ProtoReflect()))
	return nil
}

// fail answers with an error.
func (e *exchange) fail(err error) {
	if e.tooLarge {
		writeStatus(e.w, http.StatusRequestEntityTooLarge, gate.Status(err))
		return
	}
	writeError(e.w, err)
}
