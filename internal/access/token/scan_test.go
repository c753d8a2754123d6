package token_test

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/access/signed"
	"github.com/muster-ccm/muster/internal/access/token"
)

func TestASecretIsFoundHoweverItWasPasted(t *testing.T) {
	secret := "muster_" + strings.Repeat("A7", 13)
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	wrap := func(text, lineBreak string) string {
		return regexp.MustCompile(".{10}").ReplaceAllString(text, "${0}"+lineBreak)
	}
	for promise, paste := range map[string]func(string) string{
		"plain":                  func(file string) string { return file },
		"Base64":                 encode,
		"Base64 for URLs":        func(file string) string { return base64.RawURLEncoding.EncodeToString([]byte(file)) },
		"wrapped in a block":     func(file string) string { return "|\n    " + wrap(encode(file), "\r\n    ") },
		"wrapped within quotes":  func(file string) string { return `"` + wrap(encode(file), `\n`) + `"` },
		"a data: URL":            func(file string) string { return "data:," + strings.ReplaceAll(url.PathEscape(file), "_", "%5F") },
		"a data: URL in Base64":  func(file string) string { return "data:;base64," + url.QueryEscape(encode(file)) },
		"Base64 within the same": func(file string) string { return encode("source: data:;base64," + encode(file)) },
	} {
		for shift := range 12 {
			file := strings.Repeat("x", shift%4) + " content: " + paste("é???>>> "+strings.Repeat(" ", shift%3)+secret)
			for _, end := range []string{"", "\nowner: root"} {
				if got := token.HashesIn(file + end); !slices.Equal(got, []token.Hash{token.HashOf(secret)}) {
					t.Errorf("%s: found %d in %q", promise, len(got), file+end)
				}
			}
		}
		if got := token.HashesIn(paste(secret[:32] + " is too short")); len(got) > 0 {
			t.Errorf("%s: a part of a secret counts as one", promise)
		}
	}
}

func TestASignedCredentialIsASecret(t *testing.T) {
	credential := signed.Key("key").Sign("machine", "1", strings.Repeat("A", 26), "")
	if !token.HasSecret("at /boot/" + credential + "/self/") {
		t.Error("it is not recognised")
	}
	for _, shown := range []string{credential, credential[:len(credential)-5]} {
		if got := token.Redact("at /boot/" + shown + "/self/"); got != "at /boot/[secret]/self/" {
			t.Errorf("got %s", got)
		}
	}
	const host = "muster.provisioning.fra-a.example.com"
	if token.HasSecret(host) || token.Redact(host) != host {
		t.Error("a host's name is taken for one")
	}
}
