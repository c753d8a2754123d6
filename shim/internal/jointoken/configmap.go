package jointoken

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applyv1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/shim/internal/controller"
)

// The ConfigMap in kube-system that lists the shim's tokens, and its key.
const configMapName, configMapKey = "muster-join-tokens", "tokens.json"

// loadTokens reads the tokens of earlier leaders, once.
func (c *Controller) loadTokens(ctx context.Context) error {
	if c.tokens != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	configMap, err := c.Kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, configMapName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		c.tokens = map[string]*token{}
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read the list of join tokens; the chart grants the rights with config.joinTokens.enabled: %w", err)
	}
	c.saved, c.tokens = configMap.Data[configMapKey], map[string]*token{}
	var stored map[string]token
	if err := json.Unmarshal([]byte(cmp.Or(c.saved, "{}")), &stored); err != nil {
		klog.ErrorS(err, "The list of join tokens is damaged; earlier tokens stay until they expire", "configMap", configMapName)
		return nil
	}
	for id, t := range stored {
		c.tokens[id] = &t
	}
	return nil
}

// saveTokens writes the ConfigMap if the tokens have changed. It uses server-side apply, because RBAC can limit
// that to one name, and cannot limit a create.
func (c *Controller) saveTokens(ctx context.Context) error {
	text, _ := json.Marshal(c.tokens) // it has no value that can fail
	if string(text) == c.saved {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	configMap := applyv1.ConfigMap(configMapName, metav1.NamespaceSystem).
		WithLabels(map[string]string{managedByLabel: controller.Component}).
		WithData(map[string]string{configMapKey: string(text)})
	options := metav1.ApplyOptions{FieldManager: controller.Component, Force: true}
	c.saved = "" // a write that fails may have happened all the same
	if _, err := c.Kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).Apply(ctx, configMap, options); err != nil {
		return fmt.Errorf("cannot write the list of join tokens: %w", err)
	}
	c.saved = string(text)
	return nil
}
