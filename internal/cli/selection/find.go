// Package selection finds the machines that a command is about: by name, by another identifier, or by filters.
package selection

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Find returns the records that are named, or else those that the filters match.
// It fails if any name is wrong, so that a command stops before it has changed anything.
func Find(ctx context.Context, s *session.Session, refs []string, f Filters) ([]*musterv1.Instance, error) {
	if err := f.Check(refs); err != nil {
		return nil, err
	}
	if len(refs) > 0 {
		return FindEach(ctx, s, refs, get)
	}
	var all []*musterv1.Instance
	for in, err := range List(ctx, s, f) {
		if err != nil {
			return nil, err
		}
		all = append(all, in)
	}
	if len(all) == 0 {
		return nil, errors.New("no machine matches the filters")
	}
	return all, nil
}

// get takes only an id or a name, as every write does.
func get(ctx context.Context, s *session.Session, ref string) (*musterv1.Instance, error) {
	return s.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: ref})
}

type finder = func(ctx context.Context, s *session.Session, ref string) (*musterv1.Instance, error)

// FindEach returns the record of each ref, without duplicates, and reports every ref that is wrong.
func FindEach(ctx context.Context, s *session.Session, refs []string, find finder) (all []*musterv1.Instance, _ error) {
	seen := map[string]bool{}
	var problems []error
	for _, ref := range refs {
		in, err := find(ctx, s, ref)
		switch {
		case session.IsAboutOneRecord(err):
			problems = append(problems, s.DescribeError(err))
		case err != nil:
			return nil, err
		case !seen[in.Id]:
			seen[in.Id] = true
			all = append(all, in)
		}
	}
	return all, errors.Join(problems...)
}

// IdentifiersHelp is for the help of a command that calls Identify.
const IdentifiersHelp = `It also takes an alias, address, MAC, serial, UUID, providerID, BMC address or
external id, if exactly one machine has it.`

// Identify finds a machine by its id or name, or else by any identifier that only it has. It is for commands that
// read. A part of an identifier is not enough: "muster get n1" must go on failing while only n10 exists.
func Identify(ctx context.Context, s *session.Session, ref string) (*musterv1.Instance, error) {
	in, notFound := get(ctx, s, ref)
	if status.Code(notFound) != codes.NotFound || strings.TrimSpace(ref) == "" {
		return in, notFound
	}

	var live, retired []*musterv1.Instance
	var partialMatches []string
	for in, err := range List(ctx, s, Filters{"text": ref, "state": "all"}) {
		switch {
		case status.Code(err) == codes.InvalidArgument: // no identifier is spelled like that
			return nil, notFound
		case err != nil:
			return nil, err
		case identifierKind(in, ref) == "":
			partialMatches = append(partialMatches, in.Name)
		case in.State == musterv1.Instance_RETIRED:
			retired = append(retired, in)
		default:
			live = append(live, in)
		}
	}
	found := live
	if len(live) == 0 {
		found = retired
	}

	switch {
	case len(found) == 1:
		s.Note(refusal.Quote(ref) + " is the " + identifierKind(found[0], ref) + " of " + found[0].Name + ".")
		return found[0], nil
	case len(found) > 1:
		var names []string
		for _, in := range found {
			names = append(names, in.Name+" ("+in.Id+")")
		}
		return nil, status.Errorf(codes.FailedPrecondition, "%d machines have %s: %s; give a name or an id",
			len(found), refusal.Quote(ref), words.FirstN(names))
	case len(partialMatches) > 0:
		return nil, status.Errorf(codes.NotFound, "no machine has the id or name %s; a search for that text finds %s",
			refusal.Quote(ref), words.FirstN(partialMatches))
	default:
		return nil, notFound
	}
}

// identifierKind says which of a record's identifiers a text is, in any spelling. It is empty if the text is none.
func identifierKind(in *musterv1.Instance, text string) string {
	text = strings.TrimSpace(text)
	host := record.FoldName(text)
	if ip, isIP := record.ParseIP(strings.Trim(text, "[]")); isIP {
		host = ip.String()
	}
	mac, _ := record.ParseMAC(text)
	uuid, isUUID := smbios.FormatUUID(text)
	id, isProviderID := nodekeys.ParseProviderID(text)
	bmc, err := url.Parse(in.Bmc.GetUrl())

	switch {
	case slices.Contains(in.Aliases, host):
		return "alias"
	case slices.ContainsFunc(in.Addresses, func(a *musterv1.Address) bool { return a.Address == host }):
		return "address"
	case slices.Contains(in.Hardware.GetMacs(), mac):
		return "MAC"
	case strings.EqualFold(in.Hardware.GetSerial(), text):
		return "serial"
	case isUUID && smbios.UUIDKey(uuid) != "" && smbios.UUIDKey(uuid) == smbios.UUIDKey(in.Hardware.GetSystemUuid()):
		return "UUID"
	case in.ProviderId == text, isProviderID && strings.EqualFold(id, in.Id):
		return "providerID"
	case in.Bmc.GetUrl() == text, err == nil && host != "" && strings.EqualFold(bmc.Hostname(), host):
		return "BMC address"
	case in.ExternalId == text:
		return "external id"
	default:
		return ""
	}
}
