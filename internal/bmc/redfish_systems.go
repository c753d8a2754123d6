package bmc

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stmcginnis/gofish/common"

	"github.com/muster-ccm/muster/internal/refusal"
)

const systemsPath = "/redfish/v1/Systems"

// findSystem reads the system that bmc.url names, or else the BMC's only one.
func (c *redfishClient) findSystem(ctx context.Context, r request) (system, error) {
	if r.system != "" {
		return c.readSystem(ctx, r.system)
	}
	var systems struct{ Members common.Links }
	if err := c.get(ctx, systemsPath, &systems); err != nil {
		return system{}, err
	}
	switch paths := systems.Members.ToStrings(); {
	case len(paths) == 0 || !strings.HasPrefix(paths[0], "/"):
		return system{}, errors.New("it lists no system of its own")
	case len(paths) > 1:
		return system{}, fmt.Errorf("it has %d systems; end bmc.url with this machine's, such as %s", len(paths), refusal.Quote(paths[0]))
	default:
		return c.readSystem(ctx, paths[0])
	}
}
