package bmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stmcginnis/gofish/common"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

const (
	systemsPath = "/redfish/v1/Systems"
	// A longer list of systems is not searched.
	maxSystems, maxPages = 64, 64
)

var errLongList = fmt.Errorf("its list of systems is too long to search, at over %d systems or %d pages; "+
	"end bmc.url with the path of this machine's system", maxSystems, maxPages)

// findSystem reads the machine's system: the one that bmc.url names, or else the BMC's only one,
// or else the one that has the record's UUID.
func (c *redfishClient) findSystem(ctx context.Context, r request) (system, error) {
	if r.system != "" {
		return c.readSystem(ctx, r.system)
	}
	if r.lastSystem != "" && r.isMachineUUID != nil {
		found, err := c.readSystem(ctx, r.lastSystem)
		moved := hasStatus(err, http.StatusNotFound) || err == nil && !r.isMachineUUID(found.uuid())
		if !moved {
			return found, err
		}
	}

	list, err := c.listSystems(ctx)
	switch {
	case err != nil:
		return system{}, err
	case len(list.paths) == 0:
		return system{}, errors.New("it lists no system of its own")
	case list.total == 1:
		return c.readSystem(ctx, list.paths[0])
	case r.isMachineUUID == nil:
		return system{}, list.ambiguous("the record has no hardware.systemUuid to choose by")
	default:
		return c.searchSystems(ctx, list, r.isMachineUUID)
	}
}

type systemList struct {
	paths []string
	// total also counts the systems on other hosts, and those that the BMC counts but does not list.
	total int
}

// listSystems reads every page of the list.
func (c *redfishClient) listSystems(ctx context.Context) (systemList, error) {
	var list systemList
	seen := map[string]bool{}
	pagePath := systemsPath
	for range maxPages {
		var page struct {
			Members common.Links
			Count   any    `json:"Members@odata.count"`
			Next    string `json:"Members@odata.nextLink"`
			OldNext string `json:"@odata.nextLink"`
		}
		if err := c.get(ctx, pagePath, &page); err != nil {
			return systemList{}, err
		}
		for _, link := range page.Members.ToStrings() {
			path, own := c.conn.ownPath(pagePath, link)
			if own && !seen[link] {
				list.paths = append(list.paths, path)
			}
			seen[link] = true
		}
		count, _ := page.Count.(float64)
		if len(seen) > maxSystems || count > maxSystems {
			return systemList{}, errLongList
		}
		list.total = max(list.total, len(seen), int(count))

		next := cmp.Or(page.Next, page.OldNext)
		if next == "" {
			return list, nil
		}
		nextPath, own := c.conn.ownPath(pagePath, next)
		if !own {
			return systemList{}, errors.New("its list of systems goes on at another host, which is never asked; " +
				"end bmc.url with the path of this machine's system")
		}
		pagePath = nextPath
	}
	return systemList{}, errLongList
}

// searchSystems reads them all, since two may have one UUID. A system that cannot be read does not end
// the search: a GPU baseboard may not answer while its machine is off. But a second 403 does, since some
// BMCs count each as a wrong password.
func (c *redfishClient) searchSystems(ctx context.Context, list systemList, isMachineUUID func(string) bool) (system, error) {
	var matches []system
	var failure error
	forbidden := 0
	for _, path := range list.paths {
		if forbidden == 2 {
			break
		}
		found, err := c.readSystemInHalfTheTime(ctx, path)
		switch {
		case errors.Is(err, errRefused):
			return system{}, err
		case errors.Is(err, errForbidden): // wrapped, so that it pauses the asking
			forbidden++
			failure = fmt.Errorf("for %s, %w", refusal.Quote(path), err)
		case err != nil:
			failure = cmp.Or(failure, fmt.Errorf("for %s, %s", refusal.Quote(path), describe(err, c.credential)))
		case isMachineUUID(found.uuid()):
			matches = append(matches, found)
		}
	}
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return system{}, list.ambiguous("several of them have the record's UUID")
	case failure != nil:
		return system{}, fmt.Errorf("%w; %w", list.ambiguous("none that can be read has the record's UUID"), failure)
	default:
		return system{}, list.ambiguous("none of them has the record's UUID")
	}
}

// readSystemInHalfTheTime leaves time for the other systems, if this one hangs.
func (c *redfishClient) readSystemInHalfTheTime(ctx context.Context, path string) (system, error) {
	deadline, _ := ctx.Deadline() // a probe always has one
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	return c.readSystem(ctx, path)
}

// ambiguous names every system and suggests none, since the first is often not the machine.
func (l systemList) ambiguous(reason string) error {
	var quoted []string
	for _, path := range slices.Sorted(slices.Values(l.paths)) {
		quoted = append(quoted, refusal.Quote(path))
	}
	return fmt.Errorf("it has %d systems, and %s; set this machine's UUID with --uuid, "+
		"or end bmc.url with the path of its system (the BMC lists %s)", l.total, reason, strings.Join(quoted, ", "))
}
