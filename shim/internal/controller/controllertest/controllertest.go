// Package controllertest builds what a controller's unit tests need.
package controllertest

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// An Env has a fake API server and the default settings. Its informers do not run, so a test decides what the cache
// shows. Its daemon has no methods until a test sets one of the embedded service clients.
type Env struct {
	*controller.Env
	API *fake.Clientset
	t   testing.TB
}

// NewEnv returns an Env whose API server and cache have these Nodes.
func NewEnv(t testing.TB, nodes ...*v1.Node) Env {
	t.Helper()
	planner, err := nodeplan.NewPlanner(nodeplan.DefaultSettings())
	if err != nil {
		t.Fatal(err)
	}
	api := fake.NewClientset()
	env := Env{controller.NewEnv(new(client.Client), planner, api, informers.NewSharedInformerFactory(api, 0)), api, t}
	for _, node := range nodes {
		if err := api.Tracker().Add(node); err != nil {
			t.Fatal(err)
		}
		env.Cache(node)
	}
	return env
}

// Cache makes the cache show this version of a Node.
func (e Env) Cache(node *v1.Node) {
	e.t.Helper()
	if err := e.NodeInformer.GetStore().Update(node); err != nil {
		e.t.Fatal(err)
	}
}

// Patches returns the body of each patch that the API server has been sent.
func (e Env) Patches() (bodies []string) {
	for _, action := range e.API.Actions() {
		if patch, ok := action.(clienttesting.PatchAction); ok {
			bodies = append(bodies, string(patch.GetPatch()))
		}
	}
	return bodies
}
