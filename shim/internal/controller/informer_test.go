package controller_test

import (
	"slices"
	"testing"
	"testing/synctest"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"

	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/controller/controllertest"
)

func TestHandlersHearOfAdditionsDeletionsAndUpdatesThatMatter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env, events := controllertest.NewEnv(t), watch.NewRaceFreeFake()
		env.API.PrependWatchReactor("nodes", clienttesting.DefaultWatchReactor(events, nil))
		var names, versions []string
		matters := func(_, after *v1.Node) bool { return after.ResourceVersion != "2" }
		controller.OnChange(env.NodeInformer, func(name string) { names = append(names, name) }, matters)
		controller.OnObjectChange(env.NodeInformer, func(n *v1.Node) { versions = append(versions, n.ResourceVersion) }, matters)
		env.Informers.Start(t.Context().Done())

		node := func(version string) *v1.Node {
			return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", ResourceVersion: version}}
		}
		events.Add(node("1"))
		events.Modify(node("2"))
		events.Modify(node("3"))
		events.Delete(node("4"))
		synctest.Wait()
		if !slices.Equal(names, []string{"n", "n", "n"}) || !slices.Equal(versions, []string{"1", "2", "3", "4"}) {
			t.Errorf("got the names %v, and the versions %v", names, versions)
		}
	})
}
