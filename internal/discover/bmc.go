package discover

import (
	"context"
	"time"

	ipmi "github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/types"
)

// bmcTimeout is how long a BMC that does not answer may delay an enrolment, apart from the request that is under way.
const bmcTimeout = 5 * time.Second

// bmcAddress asks the machine's own BMC through /dev/ipmi0, which needs no password.
func (h host) bmcAddress(ctx context.Context) string {
	if !h.has("class/ipmi/ipmi0") {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, bmcTimeout)
	defer cancel()
	client, err := ipmi.NewOpenClient()
	if err != nil || client.WithTimeout(bmcTimeout).Connect(ctx) != nil {
		return ""
	}
	defer func() { _ = client.Close(ctx) }()
	return lanAddress(ctx, client)
}

// lanAddress returns the address of the first LAN channel that has one. Which channel that is depends on the vendor.
func lanAddress(ctx context.Context, client *ipmi.Client) string {
	const lastChannel = 11
	for channel := uint8(1); channel <= lastChannel && ctx.Err() == nil; channel++ {
		var address types.LanConfigParam_IP
		err := client.GetLanConfigParamFor(ctx, channel, &address) // it fails for a channel of another kind
		if err == nil && address.IP.IsGlobalUnicast() {
			return address.IP.String()
		}
	}
	return ""
}
