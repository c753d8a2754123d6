package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// labDHCP is what the lab adds to the example's settings.
const labDHCP = `
# It answers DNS itself, and writes no file.
no-resolv
no-hosts
local=/#/
leasefile-ro
no-ping
dhcp-authoritative

# After PXE, UEFI tries HTTP. A missing file sends it on to the disk sooner than silence does.
dhcp-vendorclass=set:http,HTTPClient
dhcp-option-force=tag:http,60,HTTPClient
dhcp-boot=tag:http,` + imagesURL + `/nothing.efi
`

// startDHCP fills in the dnsmasq.conf of make images, as the tutorial's reader does, and starts dnsmasq.
func (r *rack) startDHCP(ctx context.Context, bootToken string) error {
	example, err := os.ReadFile(filepath.Join(r.images, "dnsmasq.conf"))
	if err != nil {
		return err
	}
	config := strings.NewReplacer("muster.example.com", serverIP, "BOOT_TOKEN", bootToken).Replace(string(example))
	for key, value := range map[string]string{"interface": bridge, "dhcp-range": "192.0.2.200,192.0.2.250", "tftp-root": r.images} {
		config = regexp.MustCompile("(?m)^"+key+"=.*").ReplaceAllLiteralString(config, key+"="+value)
	}
	config += labDHCP
	for _, v := range r.vms {
		config += fmt.Sprintf("dhcp-host=%s,%s\n", v.mac(), v.lease())
	}
	file := inState("dnsmasq.conf")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return err
	}
	dnsmasq, err := r.rig.Start("dnsmasq", "--no-daemon", "--conf-file="+file)
	if err != nil {
		return err
	}
	return dnsmasq.Await(ctx, func() error {
		return unless(strings.Contains(dnsmasq.Log(), "IP range"), "it does not serve DHCP on %s", bridge)
	})
}
