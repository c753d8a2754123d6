package main

import (
	"context"
	"path/filepath"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// install runs the commands of docs/tutorials/new-rack.md. In a lab that was kept, it skips those that are done.
func (r *rack) install(ctx context.Context, u *user) error {
	return u.following(ctx, func() error {
		if err := step("Storing the subnet and the profiles", func() error { return r.storeProfiles(ctx) }); err != nil {
			return err
		}
		if err := step("Starting dnsmasq", func() error { return r.offerBoot(ctx) }); err != nil {
			return err
		}
		oldBootIDs := map[machine]string{}
		for _, m := range u.machines {
			oldBootIDs[m] = u.bootID(ctx, m)
		}
		if err := step("Switching the rack on, and waiting for its records", func() error { return r.enrol(ctx, u) }); err != nil {
			return err
		}
		if err := step("Naming and approving the machines", func() error { return u.approve(ctx) }); err != nil {
			return err
		}
		return step("Waiting for Ready Nodes", func() error {
			if _, err := show(ctx, "wait", "--rack", rackName, "--for", "installed", "--timeout", patience.String()); err != nil {
				return err
			}
			return u.each(func(m machine) error { return u.awaitNode(ctx, m, oldBootIDs[m]) })
		})
	})
}

func (r *rack) storeProfiles(ctx context.Context) error {
	file := func(profile, name string) string { return filepath.Join(r.images, "profiles", profile, name) }
	return showAll(ctx,
		[]string{"subnet", "set", rackName, "--cidr", rackCIDR, "--gateway", serverIP, "--dns", serverIP, "--allocate", nodeRange},
		[]string{
			"profile", "set", "discovery", "--template",
			"--ipxe", file("discovery", "ipxe"), "--user-data", file("discovery", "user-data"),
		},
		[]string{
			"profile", "set", "node", "--cluster", cluster, "--template", "--generate-network-config",
			"--ipxe", file("node", "ipxe"), "--user-data", file("node", "user-data"),
			"--vendor-data", inSource("vendor-data.sh"), // only the lab needs this
		})
}

func (r *rack) offerBoot(ctx context.Context) error {
	token, err := once(ctx, inState("boot.token"), "token", "create", rackName+"-boot", "--role", "boot",
		"--cluster", cluster, "--zone", "fra-a", "--rack", rackName, "--boot-profile", "node")
	if err != nil {
		return err
	}
	return r.startDHCP(ctx, strings.TrimSpace(token))
}

// enrol presses the power buttons, since muster knows no BMC yet.
func (r *rack) enrol(ctx context.Context, u *user) error {
	for _, v := range r.vms {
		if err := v.switchOn(); err != nil {
			return err
		}
	}
	return u.each(func(m machine) error {
		return await(ctx, "the enrolment of "+m.serial(), func() error {
			_, err := u.record(ctx, m)
			return err
		})
	})
}

func (u *user) approve(ctx context.Context) error {
	var pending []machine
	for _, m := range u.machines {
		record, err := u.record(ctx, m)
		if err != nil {
			return err
		}
		if record.State == musterv1.Instance_PENDING {
			pending = append(pending, m)
		}
	}
	if len(pending) == 0 {
		return nil
	}
	approve := func(flag string) []string {
		return []string{"approve", "--rack", rackName, "--name", rackName + "-n{seq:02}", "--ip-from", rackName, flag}
	}
	list := []string{"list", "--state", "pending", "--rack", rackName}
	if err := showAll(ctx, list, approve("--dry-run"), approve("--yes")); err != nil {
		return err
	}
	// A real machine reports its BMC's address when it enrols. These cannot see theirs.
	for _, m := range pending {
		name, err := u.name(ctx, m)
		if err != nil {
			return err
		}
		if _, err := show(ctx, "set", name, "--bmc", "redfish://"+m.bmcAddress(), "--bmc-credentials", "lab"); err != nil {
			return err
		}
	}
	return nil
}
