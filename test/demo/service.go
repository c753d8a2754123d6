package main

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func (d *demo) createService(ctx context.Context) error {
	if _, _, err := d.daemon.CLI(ctx, "", "address-pool", "set", "lan", "--range", "192.0.2.128/26", "--cluster", "prod"); err != nil {
		return err
	}
	services := d.cluster.CoreV1().Services(metav1.NamespaceDefault)
	if _, err := services.Create(ctx, rig.NewService("web"), metav1.CreateOptions{}); err != nil {
		return err
	}
	return rig.Await(ctx, func() (err error) {
		d.service, err = services.Get(ctx, "web", metav1.GetOptions{})
		if err == nil && len(d.service.Status.LoadBalancer.Ingress) == 0 {
			err = errors.New("the Service has no address")
		}
		return err
	})
}

func (d *demo) printService(ctx context.Context) error {
	addresses, _, err := d.daemon.CLI(ctx, "", "address", "list")
	if err != nil {
		return err
	}
	fmt.Printf("\n%s\nThe Service %s has the external IP %s\n\n", addresses, d.service.Name, d.service.Status.LoadBalancer.Ingress[0].IP)
	return nil
}
