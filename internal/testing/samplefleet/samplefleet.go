// Package samplefleet is the made-up fleet of package sample, with BMCs that a test can look into.
package samplefleet

import (
	"context"
	"crypto/tls"
	"fmt"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/sample"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
)

// BMCCredentials is the daemon's file for the simulated BMCs of the pool's machines.
var BMCCredentials = fmt.Sprintf("lab: {username: %s, password: %s, hosts: [127.0.0.1], insecureSkipVerify: true, control: true}",
	bmcsim.Username, bmcsim.Password)

// A Fleet is the sample in one daemon.
type Fleet struct {
	*sample.Fleet
	// Simulated has the machines that have a BMC, by name.
	Simulated map[string]*bmcsim.Machine
}

// Fill needs an admin's client, and a daemon that has BMCCredentials.
func Fill(ctx context.Context, c *client.Client, owner bmcsim.Owner) (*Fleet, error) {
	simulated := map[string]*bmcsim.Machine{}
	fleet, err := sample.Fill(ctx, c, func(name, uuid string, isOn bool) string {
		simulated[name] = bmcsim.NewMachine(uuid, isOn)
		bmc := bmcsim.NewRedfish(owner, new(tls.Config))
		bmc.Attach(simulated[name])
		return "redfish://" + bmc.Address()
	})
	return &Fleet{fleet, simulated}, err
}
