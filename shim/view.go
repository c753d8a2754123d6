package shim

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

	"github.com/muster-ccm/muster/internal/nodeplan"
)

// A view is the Nodes as upstream's controllers see them. Left to themselves they
// edit and log about every Node, other providers' too, and retry a failed
// initialisation as rarely as every 1,000 s. So they can list only the Nodes that
// muster serves, and hear of one only when it is ready for them.
type view struct {
	visible  func(*v1.Node) bool
	handlers []cache.ResourceEventHandler // complete before the informers start
}

// handOver has upstream look at a Node at once.
func (v *view) handOver(node *v1.Node) {
	for _, handler := range v.handlers {
		handler.OnAdd(node, false)
	}
}

// within returns a factory that is the same but for its Nodes.
func (v *view) within(factory informers.SharedInformerFactory) informers.SharedInformerFactory {
	return viewFactory{factory, v}
}

// Each of these replaces one step of Core().V1().Nodes().Lister() or .Informer().
type (
	viewFactory struct {
		informers.SharedInformerFactory
		*view
	}
	viewCore struct {
		core.Interface
		*view
	}
	viewV1 struct {
		coreinformers.Interface
		*view
	}
	viewNodes struct {
		coreinformers.TypedNodeInformer
		*view
	}
	viewInformer struct {
		cache.SharedIndexInformer
		*view
	}
	viewLister struct {
		corelisters.NodeLister
		*view
	}
)

func (f viewFactory) Core() core.Interface { return viewCore{f.SharedInformerFactory.Core(), f.view} }

func (c viewCore) V1() coreinformers.Interface { return viewV1{c.Interface.V1(), c.view} }

func (v viewV1) Nodes() coreinformers.TypedNodeInformer {
	return viewNodes{v.Interface.Nodes(), v.view}
}

func (n viewNodes) Informer() cache.SharedIndexInformer {
	return viewInformer{n.TypedNodeInformer.Informer(), n.view}
}

func (n viewNodes) Lister() corelisters.NodeLister {
	return viewLister{n.TypedNodeInformer.Lister(), n.view}
}

func (i viewInformer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	i.handlers = append(i.handlers, handler)
	return i.SharedIndexInformer.AddEventHandler(cache.ResourceEventHandlerFuncs{})
}

func (l viewLister) List(selector labels.Selector) ([]*v1.Node, error) {
	nodes, err := l.NodeLister.List(selector)
	return slices.DeleteFunc(nodes, func(node *v1.Node) bool { return !l.visible(node) }), err
}

// Get is how upstream finds a Node to initialise. It is not shown one that has lost the cloud taint,
// because it would copy that Node's beta labels to whichever Node has the name by then.
func (l viewLister) Get(name string) (*v1.Node, error) {
	node, err := l.NodeLister.Get(name)
	if err == nil && (!l.visible(node) || !nodeplan.Uninitialized(node)) {
		return nil, apierrors.NewNotFound(v1.Resource("nodes"), name)
	}
	return node, err
}
