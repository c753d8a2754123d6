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

	"github.com/muster-ccm/muster/internal/api/refusal"
)

const (
	systemsPath = "/redfish/v1/Systems"
	// A longer list of systems is not searched.
	maxSystems, maxPages = 64, 64
)

var errLongList = fmt.Errorf("its list of systems is too long to search, at over %d systems or %d pages; "+
	"end bmc.url with the path of this machine's system", maxSystems, maxPages)

// findSystem reads the machine's system. That is the system that bmc.url names. If it names none, it is the BMC's
// only system, or else the one that has the record's UUID.
func (l *redfishLink) findSystem(ctx context.Context) (system, error) {
	if l.system != "" {
		return l.readSystem(ctx, l.system)
	}
	if l.lastSystem != "" && l.uuidKey != "" {
		found, err := l.readSystem(ctx, l.lastSystem)
		moved := found.answer.status == http.StatusNotFound || err == nil && !l.isMachine(found)
		if !moved {
			return found, err
		}
	}

	list, err := l.listSystems(ctx)
	switch {
	case err != nil:
		return system{}, err
	case len(list.paths) == 0:
		return system{}, errors.New("it lists no system of its own")
	case list.total == 1:
		return l.readSystem(ctx, list.paths[0])
	case l.uuidKey == "":
		return system{}, list.ambiguous("the record has no hardware.systemUuid to choose by")
	default:
		return l.searchSystems(ctx, list)
	}
}

type systemList struct {
	paths []string
	// total can be more than len(paths). It includes systems on other hosts, and systems that the BMC counts but does
	// not list.
	total int
}

// listSystems reads every page of the list.
func (l *redfishLink) listSystems(ctx context.Context) (systemList, error) {
	var list systemList
	seen := map[string]bool{}
	pagePath := systemsPath
	for range maxPages {
		var page struct {
			Members []redfishRef
			Count   any    `json:"Members@odata.count"`
			Next    string `json:"Members@odata.nextLink"`
			OldNext string `json:"@odata.nextLink"`
		}
		if _, err := l.get(ctx, pagePath, &page); err != nil {
			return systemList{}, err
		}
		for _, member := range page.Members {
			path, onThisBMC := l.conn.resolveLink(pagePath, member.link)
			if onThisBMC && !seen[member.link] {
				list.paths = append(list.paths, path)
			}
			seen[member.link] = true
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
		nextPath, onThisBMC := l.conn.resolveLink(pagePath, next)
		if !onThisBMC {
			return systemList{}, errors.New("its list of systems continues on another host, which muster never contacts; " +
				"end bmc.url with the path of this machine's system")
		}
		pagePath = nextPath
	}
	return systemList{}, errLongList
}

// searchSystems finds the system that has the machine's UUID. It reads every system, because two may have the same
// UUID. It skips a system that cannot be read: for example, a GPU baseboard may not answer while its machine is off.
// But it stops at the second 403, because some BMCs count each 403 as a wrong password.
func (l *redfishLink) searchSystems(ctx context.Context, list systemList) (system, error) {
	var matches []system
	var failure error
	forbidden := 0
	for _, path := range list.paths {
		if forbidden == 2 {
			break
		}
		found, err := l.readSystemInHalfTheTime(ctx, path)
		switch {
		case errors.Is(err, errRefused):
			return system{}, err
		case errors.Is(err, errForbidden): // wrap it with %w, so that the prober pauses
			forbidden++
			failure = fmt.Errorf("for %s, %w", refusal.Quote(path), err)
		case err != nil:
			problem := describeError(err, l.credential)
			failure = cmp.Or(failure, fmt.Errorf("for %s, %s", refusal.Quote(path), problem))
		case l.isMachine(found):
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

// readSystemInHalfTheTime uses at most half of the probe's remaining time. If this system hangs, there is still time
// to read the others.
func (l *redfishLink) readSystemInHalfTheTime(ctx context.Context, path string) (system, error) {
	deadline, _ := ctx.Deadline() // a probe always has one
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	return l.readSystem(ctx, path)
}

// ambiguous returns the error for a BMC whose systems muster cannot choose between. It lists every system and
// recommends none, because the first one is often not the machine.
func (l systemList) ambiguous(reason string) error {
	var quoted []string
	for _, path := range slices.Sorted(slices.Values(l.paths)) {
		quoted = append(quoted, refusal.Quote(path))
	}
	return fmt.Errorf("it has %d systems, and %s; set this machine's UUID with --uuid, "+
		"or end bmc.url with the path of its system (the BMC lists %s)", l.total, reason, strings.Join(quoted, ", "))
}
