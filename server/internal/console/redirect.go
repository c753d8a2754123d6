package console

import (
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/server/internal/gate"
)

// A POST is answered with a redirect, so that Back and reload never send it again. If it has not made its change, it leads
// back to its form, with what was typed in the address. The daemon keeps no draft, so any replica can serve the next step.
//
// A file, a token or a very long form does not go into an address. Such a POST is answered with its page, and forms.js
// gives that page the form's plain address in the browser's history.

// maxAddressBytes keeps a redirect within the 4 KiB that common proxies allow for the headers of an answer.
const maxAddressBytes = 3500

func (pr *pageRequest) redirect(address string) error {
	http.Redirect(pr.w, pr.r, address, http.StatusSeeOther)
	return nil
}

// hasOwnPage is false for a button that stands in another page, such as Pause.
func (pr *pageRequest) hasOwnPage() bool {
	return pr.r.PathValue("verb") == "" && pr.r.URL.Path != "/ui/sign-out"
}

// FormPath returns the address of the page from which a POST came, without what was typed. It is empty for a GET.
func (pr *pageRequest) FormPath() string {
	if !pr.isPost() {
		return ""
	}
	if pr.hasOwnPage() {
		return pr.r.URL.RequestURI()
	}
	list, err := url.Parse(pr.r.Referer())
	if err != nil || !isOwnPage(list.Path) {
		return "/ui/"
	}
	query := list.Query()
	query.Del("notice")
	return addressOf(list.Path, query)
}

func isOwnPage(address string) bool {
	path, _, _ := strings.Cut(address, "?")
	return strings.HasPrefix(path, "/ui/") && !strings.Contains(path, "..")
}

// formAddress returns the address that shows the request's form as it was sent, and confirms nothing.
func (pr *pageRequest) formAddress() string {
	values := url.Values{}
	for name, typed := range pr.r.Form {
		isGiven := strings.Join(typed, "") != ""
		if pr.r.Form.Has(wasPrefix + name) {
			isGiven = pr.isEdited(name)
		}
		if isGiven && name != "confirm" {
			values[name] = typed
		}
	}
	return addressOf(pr.r.URL.Path, values)
}

// returnToForm redirects a POST that has not made its change. It reports false if the page must be rendered at once.
func (pr *pageRequest) returnToForm() bool {
	address := pr.withNotice(pr.formAddress(), pr.notice)
	if !pr.isPost() || len(address) > maxAddressBytes {
		return false
	}
	http.Redirect(pr.w, pr.r, address, http.StatusSeeOther)
	return true
}

// askToSignIn leads to the sign-in, and from there back to the page, or to the form with what was typed.
func (pr *pageRequest) askToSignIn() {
	query := url.Values{}
	if pr.r.URL.Path != "/ui/" {
		query.Set("next", pr.r.URL.RequestURI())
	}
	if pr.isPost() {
		query = pr.unsavedForm()
	}
	http.Redirect(pr.w, pr.r, addressOf("/ui/sign-in", query), http.StatusSeeOther)
}

func (pr *pageRequest) unsavedForm() url.Values {
	if !pr.hasOwnPage() {
		return url.Values{"unsaved": {"kept"}, "next": {pr.FormPath()}}
	}
	const mostBytes = 64 << 10 // of a request that has not passed the gate
	pr.r.Body = http.MaxBytesReader(pr.w, pr.r.Body, mostBytes)
	isRead := pr.r.ParseForm() == nil && len(pr.r.PostForm) > 0
	kept := url.Values{"unsaved": {"kept"}, "next": {pr.formAddress()}}
	if isRead && len(kept.Encode()) <= maxAddressBytes {
		return kept
	}
	return url.Values{"unsaved": {"yes"}}
}

// callAndReturn makes the request that the path's verb names, and goes back to the list. A refusal stands beside its pool.
func (pr *pageRequest) callAndReturn(list string, requests map[string]proto.Message) error {
	req := requests[pr.r.PathValue("verb")]
	if req == nil {
		return errNoSuchPage
	}
	if err := pr.checkMay(methodOf(req)); err != nil {
		return err
	}
	if from := pr.FormPath(); strings.HasPrefix(from, list) { // it has the filters and the page
		list = from
	}
	_, err := call[proto.Message](pr, req)
	if err == nil {
		return pr.redirect(list)
	}
	if isSignedOut(err) {
		return err
	}
	n := failureNotice(err)
	if gate.Status(err).Code() != codes.NotFound {
		n.About = pr.r.PathValue("ref")
	}
	return pr.redirect(pr.withNotice(list, n))
}
