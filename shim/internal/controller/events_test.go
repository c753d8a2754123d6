package controller_test

import (
	"errors"
	"maps"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/controller/controllertest"
)

func TestANoticeIsWrittenOnceForEachTimeThatItAppears(t *testing.T) {
	env, node := controllertest.NewEnv(t), nodeplan.JoiningNode("n", "", "", "")
	var refusal error
	env.API.PrependReactor("create", "events", func(clienttesting.Action) (bool, runtime.Object, error) {
		return refusal != nil, nil, refusal
	})
	var posted controller.PostedEvents
	for _, step := range []struct {
		promise string
		reasons []nodeplan.Reason
		refusal error
		want    map[string]int32
	}{
		{"a new notice is written", []nodeplan.Reason{"A"}, nil, map[string]int32{"A": 1}},
		{"one that lasts is not written again", []nodeplan.Reason{"A", "B"}, nil, map[string]int32{"A": 1, "B": 1}},
		{"a failed write is reported", []nodeplan.Reason{"C"}, errors.New("refused"), map[string]int32{"A": 1, "B": 1}},
		{"and is tried again", []nodeplan.Reason{"C"}, nil, map[string]int32{"A": 1, "B": 1, "C": 1}},
		{"one that returns raises the count", []nodeplan.Reason{"A"}, nil, map[string]int32{"A": 2, "B": 1, "C": 1}},
	} {
		var notices []nodeplan.Notice
		for _, reason := range step.reasons {
			notices = append(notices, nodeplan.Notice{Reason: reason})
		}
		refusal = step.refusal
		err := env.EnsureEvents(t.Context(), node, &posted, notices...)
		if !errors.Is(err, refusal) {
			t.Errorf("%s: got %v, want %v", step.promise, err, refusal)
		}
		events, err := env.API.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]int32{}
		for _, event := range events.Items {
			got[event.Reason] += event.Count
		}
		if !maps.Equal(got, step.want) {
			t.Errorf("%s: got %v, want %v", step.promise, got, step.want)
		}
	}
}
