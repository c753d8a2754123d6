package shim

import (
	"maps"
	"testing"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
)

func TestOnlyUpstreamsTwoNodeControllersGetTheFilteredInformer(t *testing.T) {
	original := maps.Clone(app.DefaultInitFuncConstructors)
	t.Cleanup(func() { maps.Copy(app.DefaultInitFuncConstructors, original) })
	unfiltered := informers.NewSharedInformerFactory(fake.NewClientset(), 0)
	filtered := map[string]bool{}
	for name := range original {
		app.DefaultInitFuncConstructors[name] = app.ControllerInitFuncConstructor{
			Constructor: func(_ app.ControllerInitContext, given *config.CompletedConfig, _ cloudprovider.Interface) app.InitFunc {
				filtered[name] = given.SharedInformers != unfiltered
				return nil
			},
		}
	}

	manager := (&config.Config{SharedInformers: unfiltered}).Complete()
	cloud := new(Cloud).Attach(manager)
	app.ConstructControllerInitializers(app.DefaultInitFuncConstructors, manager, cloud)
	want := map[string]bool{
		names.CloudNodeController: true, names.CloudNodeLifecycleController: true,
		names.ServiceLBController: false, names.NodeRouteController: false,
	}
	if !maps.Equal(filtered, want) {
		t.Errorf("got %v, want %v", filtered, want)
	}
}
