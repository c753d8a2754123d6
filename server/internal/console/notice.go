package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
)

// A notice says what came of a POST, on the page that the POST leads to.
//
// It travels in that page's address, so it outlasts a reload, and any replica can show it. It is signed with the session's
// cookie, so that nobody can write a link that makes the console say something.
type notice struct {
	// Tone is good, info, warn or bad.
	Tone, Text string
	// Lines and Warnings are listed below the text.
	Lines, Warnings []string `json:",omitempty"`
	// Links has each address before its label.
	Links []option `json:",omitempty"`
	// About names the thing on the page that it belongs beside. If it is empty, the notice stands at the top.
	About string `json:",omitempty"`
}

// doneNotice is the notice of a change that was made.
func (pr *pageRequest) doneNotice() *notice {
	return &notice{Tone: "good", Text: "Done.", Links: options(changeLink(pr.changeID), "See the change")}
}

// failureNotice is the notice of an error. It is short enough for an address.
func failureNotice(err error) *notice {
	outcome := "It failed"
	if isRefusal(err) {
		outcome = "It was refused"
	}
	return &notice{Tone: "bad", Text: outcome + ": " + shorten(messageOf(err), 1000)}
}

func shorten(text string, letters int) string {
	if start := fmt.Sprintf("%.*s", letters, text); start != text {
		return start + "…"
	}
	return text
}

func (pr *pageRequest) signature(text string) string {
	mac := hmac.New(sha256.New, []byte(pr.session))
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:16])
}

// withNotice returns an address whose page shows a notice, which may be nil.
func (pr *pageRequest) withNotice(address string, n *notice) string {
	if n == nil {
		return address
	}
	encoded, _ := json.Marshal(n) // it has only strings
	text, separator := base64.RawURLEncoding.EncodeToString(encoded), "?"
	if strings.Contains(address, "?") {
		separator = "&"
	}
	return address + separator + "notice=" + text + "." + pr.signature(text)
}

// takeNotice moves the notice out of the request's address, so that no filter and no link gets it.
func (pr *pageRequest) takeNotice() {
	query := pr.r.URL.Query()
	if !query.Has("notice") {
		return
	}
	text, signature, _ := strings.Cut(query.Get("notice"), ".")
	query.Del("notice")
	pr.r.URL.RawQuery = query.Encode()
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil && hmac.Equal([]byte(signature), []byte(pr.signature(text))) {
		_ = json.Unmarshal(encoded, &pr.notice) // withNotice has written it
	}
}

// NoticeAbout returns the notice that belongs beside one thing on the page, or with "" at its top. It is usually nil.
func (pr *pageRequest) NoticeAbout(thing string) *notice {
	if pr.notice == nil || pr.notice.About != thing {
		return nil
	}
	return pr.notice
}
