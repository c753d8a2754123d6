// Package upstream makes the node and node lifecycle controllers of k8s.io/cloud-provider safe to run beside muster's.
// A NodeFilter limits which Nodes they see, and a WriteGuard limits which Node each of their writes can reach.
package upstream

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/core"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

// A NodeFilter gives a controller a filtered Node informer. The controller can list only the visible Nodes, and gets
// an event only when a Node is handed over.
//
// Without it, upstream's controllers would edit and log about every Node, other providers' too. They would also retry
// a failed initialisation as rarely as every 1,000 s.
type NodeFilter struct {
	visible  func(*v1.Node) bool
	handlers []cache.ResourceEventHandler // complete before the informers start, so it needs no lock
}

// NewNodeFilter returns a filter that shows the Nodes for which visible is true.
func NewNodeFilter(visible func(*v1.Node) bool) *NodeFilter { return &NodeFilter{visible: visible} }

// HandOver has upstream's node controller look at a Node at once.
func (f *NodeFilter) HandOver(node *v1.Node) {
	for _, handler := range f.handlers {
		handler.OnAdd(node, false)
	}
}

// Wrap returns a constructor that gives its controller the filtered informer. No other controller is affected.
func (f *NodeFilter) Wrap(c app.ControllerInitFuncConstructor) app.ControllerInitFuncConstructor {
	construct := c.Constructor
	c.Constructor = func(
		id app.ControllerInitContext, manager *config.CompletedConfig, cloud cloudprovider.Interface,
	) app.InitFunc {
		own := *manager.Config
		own.SharedInformers = filteredFactory{manager.SharedInformers, f}
		return construct(id, own.Complete(), cloud)
	}
	return c
}

// Each of these replaces one step of Core().V1().Nodes().Lister() or .Informer().
type (
	filteredFactory struct {
		informers.SharedInformerFactory
		filter *NodeFilter
	}
	filteredCore struct {
		core.Interface
		filter *NodeFilter
	}
	filteredV1 struct {
		coreinformers.Interface
		filter *NodeFilter
	}
	filteredNodes struct {
		coreinformers.TypedNodeInformer
		filter *NodeFilter
	}
	filteredInformer struct {
		cache.SharedIndexInformer
		filter *NodeFilter
	}
	filteredLister struct {
		corelisters.NodeLister
		filter *NodeFilter
	}
)

func (f filteredFactory) Core() core.Interface {
	return filteredCore{f.SharedInformerFactory.Core(), f.filter}
}

func (c filteredCore) V1() coreinformers.Interface { return filteredV1{c.Interface.V1(), c.filter} }

func (v filteredV1) Nodes() coreinformers.TypedNodeInformer {
	return filteredNodes{v.Interface.Nodes(), v.filter}
}

func (n filteredNodes) Informer() cache.SharedIndexInformer {
	return filteredInformer{n.TypedNodeInformer.Informer(), n.filter}
}

func (n filteredNodes) Lister() corelisters.NodeLister {
	return filteredLister{n.TypedNodeInformer.Lister(), n.filter}
}

func (i filteredInformer) AddEventHandler(h cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	i.filter.handlers = append(i.filter.handlers, h)
	return i.SharedIndexInformer.AddEventHandler(cache.ResourceEventHandlerFuncs{})
}

func (l filteredLister) List(selector labels.Selector) ([]*v1.Node, error) {
	nodes, err := l.NodeLister.List(selector)
	return slices.DeleteFunc(nodes, func(node *v1.Node) bool { return !l.filter.visible(node) }), err
}

// Get is how upstream finds a Node to initialise. It hides a Node that has lost the cloud taint,
// because upstream would copy that Node's beta labels to whichever Node has the name by then.
func (l filteredLister) Get(name string) (*v1.Node, error) {
	node, err := l.NodeLister.Get(name)
	if err == nil && (!l.filter.visible(node) || !nodeplan.Uninitialized(node)) {
		return nil, apierrors.NewNotFound(v1.Resource("nodes"), name)
	}
	return node, err
}
