package bmc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

// A bootOverride says what a system boots from instead of its usual device.
type bootOverride struct {
	Target  string `json:"BootSourceOverrideTarget,omitempty"`
	Enabled string `json:"BootSourceOverrideEnabled,omitempty"`
	Mode    string `json:"BootSourceOverrideMode,omitempty"`
}

var redfishModes = map[string]string{UEFI: "UEFI", Legacy: "Legacy"}

// fulfils does not hold a missing mode against a BMC, since older ones have none.
func (b bootOverride) fulfils(want bootOverride) bool {
	return b.Target == want.Target && b.Enabled == want.Enabled && (b.Mode == "" || b.Mode == want.Mode)
}

func (b bootOverride) isNetworkBoot() bool { return b.Target == "Pxe" && b.Enabled != "Disabled" }

// forms returns the bodies to try. iLO refuses one that has the mode. Supermicro and AMI fall back to Legacy without it.
func (b bootOverride) forms() []bootOverride {
	return slices.Compact([]bootOverride{{Target: b.Target, Enabled: b.Enabled}, b})
}

func (b bootOverride) String() string {
	return strings.Join(strings.Fields(b.Target+" "+b.Enabled+" "+b.Mode), ", ")
}

// bootFromNetwork tries the system itself, and then the places where some vendors want the setting instead.
func (l *redfishLink) bootFromNetwork(ctx context.Context, mode string) error {
	if err := l.readAgain(ctx); err != nil {
		return err
	}
	system := controlsIn(l.lastRead.answer)
	want := bootOverride{"Pxe", "Once", cmp.Or(redfishModes[mode], system.Boot.Mode, redfishModes[UEFI])}
	if l.bootSetAt != "" {
		if shown, err := l.readBoot(ctx, l.bootSetAt, want); err == nil && shown.fulfils(want) {
			return nil
		}
	}
	places := []string{l.system}
	for _, link := range []string{system.Settings.SettingsObject.link, path.Join(l.system, "SD")} {
		if place, isOwn := l.partOfSystem(link); isOwn && !slices.Contains(places, place) {
			places = append(places, place)
		}
	}

	var failure error
	for _, place := range places {
		written, err := l.setBoot(ctx, place, want)
		if err == nil {
			l.bootSetAt = place
			return nil
		}
		if written && !l.putBootBack(ctx, place, system.Boot) {
			return fmt.Errorf("%v. The machine may still be set to boot from the network; "+
				"if it must not, clear that in its BMC", err)
		}
		if !errors.Is(err, errNotHere) {
			return err
		}
		if written || failure == nil {
			failure = err
		}
	}
	return failure
}

// errNotHere is the cause of an error after which another body or another resource may still work.
var errNotHere = errors.New("that resource does not take the setting")

// setBoot writes an override to one resource until it reads back. written is set if anything may have been changed.
func (l *redfishLink) setBoot(ctx context.Context, place string, want bootOverride) (written bool, failure error) {
	for _, form := range want.forms() {
		err := l.patchBoot(ctx, place, form)
		if errors.Is(err, errNotHere) {
			failure = cmp.Or(failure, err)
			continue
		} else if err != nil {
			return written || errors.Is(err, ErrUnanswered), err
		}
		written = true
		shown, err := l.readBoot(ctx, place, want)
		if err != nil || shown.fulfils(want) {
			return written, err
		}
		failure = &rewordedError{errNotHere, fmt.Sprintf("it accepts the boot override %s, but then shows %s",
			l.quote(want.String()), l.quote(shown.String()))}
	}
	return written, failure
}

// putBootBack undoes a setting that has gone wrong, because a later start could install the machine again.
// It reports whether the setting is gone.
func (l *redfishLink) putBootBack(ctx context.Context, place string, before bootOverride) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	before.Target, before.Enabled = cmp.Or(before.Target, "None"), cmp.Or(before.Enabled, "Disabled")
	_, _ = l.setBoot(ctx, place, before) // the reading decides
	shown, err := l.readBoot(ctx, place, before)
	return err == nil && !shown.isNetworkBoot()
}

// readBoot returns the system's override. Unless that is the wanted one, a pending override in place counts instead.
func (l *redfishLink) readBoot(ctx context.Context, place string, want bootOverride) (bootOverride, error) {
	resource, err := l.readPlace(ctx, place)
	if current := controlsIn(l.lastRead.answer).Boot; err == nil && current.fulfils(want) {
		return current, nil
	}
	return controlsIn(resource).Boot, err
}

// readPlace reads the system last, so that a write can follow on its connection.
func (l *redfishLink) readPlace(ctx context.Context, place string) (reply, error) {
	if place == l.system {
		err := l.readAgain(ctx)
		return l.lastRead.answer, err
	}
	resource, err := l.get(ctx, place, new(struct{}))
	if err != nil {
		return reply{}, &rewordedError{errNotHere, describeError(err, l.credential)}
	}
	return resource, l.readAgain(ctx)
}

// patchBoot copes with BMCs that want the resource's ETag, that want it without the mark of a weak one, and that refuse any.
func (l *redfishLink) patchBoot(ctx context.Context, place string, override bootOverride) error {
	body, _ := json.Marshal(map[string]bootOverride{"Boot": override}) // only strings
	var answer reply
	for attempt := range 3 {
		resource, err := l.readPlace(ctx, place)
		if err != nil {
			return err
		}
		etag := cmp.Or(resource.header.Get("ETag"), controlsIn(resource).ETag)
		ifMatch := []string{etag, strings.TrimPrefix(etag, "W/"), ""}[attempt]
		answer, err = l.write(ctx, http.MethodPatch, resource.servedPath, ifMatch, string(body))
		if err != nil {
			return err
		}
		if answer.status != http.StatusPreconditionFailed {
			break
		}
	}
	err := l.commandError(answer)
	switch {
	case answer.status == http.StatusAccepted:
		l.awaitBoot(ctx, place, override)
	case errors.Is(err, ErrBusy):
	case answer.status == http.StatusBadRequest || answer.status == http.StatusMethodNotAllowed:
		return &rewordedError{errNotHere, err.Error()}
	}
	return err
}

// awaitBoot gives a BMC that has only queued the write a few seconds to carry it out.
func (l *redfishLink) awaitBoot(ctx context.Context, place string, want bootOverride) {
	for range 10 {
		shown, err := l.readBoot(ctx, place, want)
		if err != nil || shown.Target == want.Target && shown.Enabled == want.Enabled {
			return
		}
		time.Sleep(500 * time.Millisecond)
	}
}
