package console

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/search"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// A visit is one request from a browser. Templates use its exported fields and methods.
type visit struct {
	*console
	w http.ResponseWriter
	r *http.Request
	// session is the cookie's value.
	session string
	// Caller is empty until the visitor has passed the gate.
	Caller auth.Caller
	// changeID and reason go with each of the request's writes, which are so one change.
	changeID, reason string
}

func (c *console) public(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		v := &visit{console: c, w: w, r: r, changeID: changeid.New()}
		if cookie, err := r.Cookie(cookieName); err == nil && !c.Gate.Dev {
			v.session = cookie.Value
		}
		if err := serve(v); err != nil {
			v.fail(err)
		}
	})
}

// signedIn reads a request's body only once the gate has let it in.
func (c *console) signedIn(serve func(*visit) error) http.Handler {
	return c.public(func(v *visit) error {
		err := v.pass(v.request("Console", c.Rule), func(ctx context.Context) error {
			v.Caller = gate.CallOf(ctx).Caller
			return nil
		})
		if err != nil {
			return err
		}
		if err := v.r.ParseForm(); err != nil {
			return refusal.New(refusal.Invalid, "the request cannot be read: %v", err)
		}
		return serve(v)
	})
}

func (v *visit) request(method string, rule gate.Rule) gate.Request {
	return gate.Request{
		Protocol: "console", Method: method, Rule: rule, Session: v.session,
		Header: func(name string) []string {
			return []string{map[string]string{changeid.Header: v.changeID, changeid.ReasonHeader: url.PathEscape(v.reason)}[name]}
		},
		SetHeader: func(string, string) {},
	}
}

// pass takes one call through the gate. A POST goes on if its browser leaves, so that a change is not left half made.
func (v *visit) pass(req gate.Request, handle func(context.Context) error) error {
	ctx := v.r.Context()
	if v.isPost() {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, v.Timeout)
	defer cancel()
	return v.Gate.Unary(ctx, req, handle)
}

// call makes the RPC that a request is for.
func call[Resp proto.Message](v *visit, req proto.Message) (resp Resp, err error) {
	name := strings.TrimSuffix(string(proto.MessageName(req).Name()), "Request")
	m := v.methods[name]
	err = v.pass(v.request(name, m.Rule), func(ctx context.Context) error {
		answer, err := m.Unary(ctx, req)
		resp, _ = answer.(Resp)
		return err
	})
	return resp, err
}

// read is for a list of records that the API has no RPC for. It passes the gate as ListInstances does.
func read[T any](v *visit, get func(context.Context, auth.Caller) (T, error)) (result T, err error) {
	err = v.pass(v.request("ListInstances", v.methods["ListInstances"].Rule), func(ctx context.Context) (err error) {
		result, err = get(ctx, gate.CallOf(ctx).Caller)
		return err
	})
	return result, err
}

func (v *visit) getMachine(ref string) (search.Machine, error) {
	return read(v, func(ctx context.Context, caller auth.Caller) (search.Machine, error) {
		return v.Search.Get(ctx, caller, ref)
	})
}

// May reports whether the visitor's role allows an RPC. It decides what is shown; the gate decides what is done.
func (v *visit) May(method string) bool {
	return slices.Contains(v.methods[method].Rule.Roles, v.Caller.Role)
}

func (v *visit) checkMay(method string) error {
	if !v.May(method) {
		return refusal.New(refusal.Forbidden, "the token %s has the role %s, and this needs one of: %s",
			v.Caller.Name, v.Caller.Role, strings.Join(v.methods[method].Rule.Roles, ", "))
	}
	return nil
}

func (v *visit) isPost() bool { return v.r.Method == http.MethodPost }

// Value returns a value of the query or the form. Browsers end a line with CR LF.
func (v *visit) Value(name string) string { return cleanText(v.r.Form.Get(name)) }

func cleanText(text string) string {
	return strings.TrimSpace(strings.ToValidUTF8(strings.ReplaceAll(text, "\r\n", "\n"), "\ufffd"))
}

// Link returns this page's address with some parameters changed, on its first page unless they name another.
func (v *visit) Link(namesAndValues ...any) string {
	query := v.r.URL.Query()
	for _, name := range []string{"page", "after", "change"} {
		query.Del(name)
	}
	for pair := range slices.Chunk(namesAndValues, 2) {
		query.Set(fmt.Sprint(pair[0]), fmt.Sprint(pair[1]))
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: v.r.URL.Path, RawQuery: query.Encode()}).String()
}

// redirect is the answer to a POST that has succeeded.
func (v *visit) redirect(path string) error {
	http.Redirect(v.w, v.r, path, http.StatusSeeOther)
	return nil
}

func (v *visit) fail(err error) {
	st := gate.Status(err)
	if st.Code() == codes.Unauthenticated {
		query := url.Values{}
		if v.isPost() {
			query.Set("unsaved", "yes")
		} else if v.r.URL.Path != "/ui/" {
			query.Set("next", v.r.URL.RequestURI())
		}
		http.Redirect(v.w, v.r, (&url.URL{Path: "/ui/sign-in", RawQuery: query.Encode()}).String(), http.StatusSeeOther)
		return
	}
	code := gate.HTTPCode(st)
	if err := v.render(page{Name: "error", Title: http.StatusText(code), Code: code, Data: st.Message()}); err != nil {
		http.Error(v.w, st.Message(), code)
	}
}

// messageOf returns an error as the API would word it.
func messageOf(err error) string { return gate.Status(err).Message() }

// isRefusal reports whether an error is about what was asked, and not about the session or the daemon.
func isRefusal(err error) bool {
	return slices.Contains([]codes.Code{
		codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.Aborted, codes.FailedPrecondition, codes.PermissionDenied,
	}, gate.Status(err).Code())
}
