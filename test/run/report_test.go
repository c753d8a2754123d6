package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestTheReportHasEachSkipAndFailureAndNothingOfAPassingTest(t *testing.T) {
	const events = `
{"Action":"output","Package":"p","Test":"TestQuiet","Output":"    a_test.go:1: chatter\n"}
{"Action":"pass","Package":"p","Test":"TestQuiet","Elapsed":1}
{"Action":"output","Package":"p","Test":"TestChart","Output":"    a_test.go:2: helm is missing\n"}
{"Action":"skip","Package":"p","Test":"TestChart"}
{"Action":"output","Package":"p","Test":"TestWrong","Output":"    a_test.go:3: got 1, want 2\n"}
{"Action":"fail","Package":"p","Test":"TestWrong","Elapsed":2}
{"Action":"output","Package":"p","Test":"TestHangs","Output":"panic: test timed out\n"}
{"Action":"fail","Package":"p"}
{"Action":"build-output","Output":"q.go:1: undefined: x\n"}`
	var out strings.Builder
	r := newReport(&out)
	if err := r.follow(json.NewDecoder(strings.NewReader(events))); err != nil {
		t.Fatal(err)
	}
	r.summarize()
	for _, want := range []string{"1  helm is missing (TestChart)", "make test-programs", "got 1, want 2", "p TestWrong", "timed out", "undefined: x"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &out)
		}
	}
	if times := string(r.times()); strings.Contains(out.String(), "chatter") || !strings.HasPrefix(times, "2.00\tp\tTestWrong\n1.00") {
		t.Errorf("got:\n%s\n%s", &out, times)
	}
}
