package console

import (
	"context"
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
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// A pageRequest is one request from a browser. Templates use its exported fields and methods.
type pageRequest struct {
	*console
	w http.ResponseWriter
	r *http.Request
	// session is the cookie's value.
	session string
	// Caller is empty until the user has passed the gate.
	Caller auth.Caller
	// changeID and reason go with each of the request's writes, which are so one change.
	changeID, reason string
	// notice says what came of the POST that has led here, or is nil.
	notice *notice
}

func (c *console) public(serve func(*pageRequest) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		pr := &pageRequest{console: c, w: w, r: r, changeID: changeid.New()}
		if cookie, err := r.Cookie(cookieName); err == nil && !c.Gate.Dev {
			pr.session = cookie.Value
		}
		if err := serve(pr); err != nil {
			pr.fail(err)
		}
	})
}

// signedIn reads a request's body only once the gate has let it in.
func (c *console) signedIn(serve func(*pageRequest) error) http.Handler {
	return c.public(func(pr *pageRequest) error {
		err := pr.passGate(pr.gateRequest("Console", c.Rule), func(ctx context.Context) error {
			pr.Caller = gate.CallOf(ctx).Caller
			return nil
		})
		if err != nil {
			return err
		}
		pr.takeNotice()
		if err := pr.r.ParseForm(); err != nil {
			return refusal.New(refusal.Invalid, "the request cannot be read: %v", err)
		}
		return serve(pr)
	})
}

func (pr *pageRequest) gateRequest(method string, rule gate.Rule) gate.Request {
	return gate.Request{
		Protocol: "console", Method: method, Rule: rule, Session: pr.session,
		Header: func(name string) []string {
			return []string{map[string]string{changeid.Header: pr.changeID, changeid.ReasonHeader: url.PathEscape(pr.reason)}[name]}
		},
		SetHeader: func(string, string) {},
	}
}

// passGate takes one call through the gate. A POST goes on if its browser leaves, so that a change is not left half made.
func (pr *pageRequest) passGate(req gate.Request, handle func(context.Context) error) error {
	ctx := pr.r.Context()
	if pr.isPost() {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, pr.Timeout)
	defer cancel()
	return pr.Gate.Unary(ctx, req, handle)
}

func methodOf(req proto.Message) string {
	return strings.TrimSuffix(string(proto.MessageName(req).Name()), "Request")
}

// call makes the RPC that a request is for.
func call[Resp proto.Message](pr *pageRequest, req proto.Message) (Resp, error) {
	return callWithRule[Resp](pr, req, pr.methods[methodOf(req)].Rule)
}

func callWithRule[Resp proto.Message](pr *pageRequest, req proto.Message, rule gate.Rule) (resp Resp, err error) {
	name := methodOf(req)
	err = pr.passGate(pr.gateRequest(name, rule), func(ctx context.Context) error {
		answer, err := pr.methods[name].Unary(ctx, req)
		resp, _ = answer.(Resp)
		return err
	})
	return resp, err
}

// readRecords is for a list of records that the API has no RPC for. It passes the gate as ListInstances does.
func readRecords[T any](pr *pageRequest, get func(context.Context, auth.Caller) (T, error)) (result T, err error) {
	err = pr.passGate(pr.gateRequest("ListInstances", pr.methods["ListInstances"].Rule), func(ctx context.Context) (err error) {
		result, err = get(ctx, gate.CallOf(ctx).Caller)
		return err
	})
	return result, err
}

func (pr *pageRequest) getMachine(ref string) (search.Machine, error) {
	in, err := call[*musterv1.Instance](pr, &musterv1.GetInstanceRequest{Ref: ref})
	return search.Machine{Instance: in}, err
}

// May reports whether the user's role allows an RPC. It decides what is shown; the gate decides what is done.
func (pr *pageRequest) May(method string) bool {
	return pr.Caller.Grants.Have(pr.methods[method].Rule.Roles...)
}

// callerFor returns the user as the gate would confine them for an RPC.
func (pr *pageRequest) callerFor(method string) auth.Caller {
	caller, _ := pr.Caller.As(pr.methods[method].Rule.Roles...)
	return caller
}

func (pr *pageRequest) checkMay(method string) error {
	if !pr.May(method) {
		return pr.Caller.RoleError("this", pr.methods[method].Rule.Roles)
	}
	return nil
}

func (pr *pageRequest) isPost() bool { return pr.r.Method == http.MethodPost }

// Value returns a value of the query or the form. Browsers end a line with CR LF.
func (pr *pageRequest) Value(name string) string { return cleanText(pr.r.Form.Get(name)) }

func cleanText(text string) string {
	return strings.TrimSpace(strings.ToValidUTF8(strings.ReplaceAll(text, "\r\n", "\n"), "\ufffd"))
}

func (pr *pageRequest) fail(err error) {
	if isSignedOut(err) {
		pr.askToSignIn()
		return
	}
	st := gate.Status(err)
	code := gate.HTTPCode(st)
	if err := pr.render(page{Name: "error", Title: http.StatusText(code), Code: code, Data: messageOf(err)}); err != nil {
		http.Error(pr.w, st.Message(), code)
	}
}

// messageOf returns an error in the console's words.
func messageOf(err error) string { return reword(gate.Status(err).Message()) }

func isSignedOut(err error) bool { return gate.Status(err).Code() == codes.Unauthenticated }

// isRefusal reports whether an error is about what was asked, and not about the session or the daemon.
func isRefusal(err error) bool {
	return slices.Contains([]codes.Code{
		codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.Aborted, codes.FailedPrecondition, codes.PermissionDenied,
	}, gate.Status(err).Code())
}
