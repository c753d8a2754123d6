package failover

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Each answer is a word, and the second since the Node's outage at which its reading began.
func TestOnlyTwoReadingsSinceTheOutageConfirmOff(t *testing.T) {
	for answers, want := range map[string]bool{
		"off 1, off 6":                   true,
		"off 1, nothing 0, off 11":       true,
		"off 6, on -9, off 11":           true,
		"off 1, on 3, off 6, off 11":     true,
		"off 1":                          false,
		"off 1, off 1, off 1":            false,
		"off -5, off 1":                  false,
		"off 1, on 6, off 11":            false,
		"off 1, failed 6, off 11":        false,
		"off 1, edited 6":                false,
		"reported 1, reported 6":         false,
		"reported 1, off 6, reported 11": false,
	} {
		start := time.Now()
		o, got := &outage{start: start}, false
		for i, text := range strings.Split(answers, ", ") {
			var word string
			var began int
			_, _ = fmt.Sscan(text, &word, &began)
			now := start.Add(time.Duration(20+i) * time.Second)
			etag, answer := "a", &musterv1.CheckPowerResponse{
				Power:      &musterv1.Power{State: musterv1.Power_OFF, Source: musterv1.Power_BMC},
				ReadingAge: durationpb.New(time.Duration(20+i-began) * time.Second),
			}
			switch word {
			case "on":
				answer.Power.State = musterv1.Power_ON
			case "reported":
				answer.Power.Source = musterv1.Power_REPORTED
			case "failed":
				answer.Power.State, answer.Problem = musterv1.Power_UNKNOWN, "it is silent"
			case "nothing":
				answer.ReadingAge = nil
			case "edited":
				etag = "b"
			}
			got = o.confirmsOff(etag, answer, now, now.Add(time.Millisecond))
		}
		if got != want {
			t.Errorf("%s: got %v", answers, got)
		}
	}
}
