package console

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has how pages write numbers, words and times.

var english = message.NewPrinter(language.English)

// number also takes the size of an IPv6 range.
func number(n any) string {
	size, isSize := n.(float64)
	switch {
	case isSize && size >= 1e12:
		return fmt.Sprintf("%.1e", size)
	case isSize:
		return english.Sprint(int64(size))
	default:
		return english.Sprint(n)
	}
}

// count takes a whole number of any size.
func count(n any, noun string) string { return words.Count(reflect.ValueOf(n).Int(), noun) }

// word writes an enum's value, such as ACTIVE, as Active.
func word(value fmt.Stringer) string { return sentence(strings.ToLower(value.String())) }

// historyAction says what an entry of a machine's history did.
func historyAction(action musterv1.HistoryEntry_Action) string {
	if action == musterv1.HistoryEntry_POWER {
		return "Power reported"
	}
	return sentence(strings.TrimSuffix(inventory.ActionWord(action), " of"))
}

// sentence gives a capital to a phrase of muster's own. It is not for a message, which may begin with a machine's name.
func sentence(phrase string) string {
	first := min(1, len(phrase))
	return strings.ToUpper(phrase[:first]) + phrase[first:]
}

func ago(t *timestamppb.Timestamp) string {
	const day = 24 * time.Hour
	switch age := time.Since(t.AsTime()); {
	case age < time.Minute:
		return "just now"
	case age < time.Hour:
		return fmt.Sprintf("%d min ago", age/time.Minute)
	case age < 2*day:
		return fmt.Sprintf("%d h ago", age/time.Hour)
	default:
		return fmt.Sprintf("%d days ago", age/day)
	}
}

func clock(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.RFC3339) }

func hours(d *durationpb.Duration) string { return number(int(d.AsDuration().Hours())) + " h" }

// roughly rounds up to a minute.
func roughly(d *durationpb.Duration) string {
	minutes := (d.AsDuration() + time.Minute - 1) / time.Minute
	if minutes < 60 {
		return fmt.Sprintf("%d min", minutes)
	}
	return fmt.Sprintf("%d h %d min", minutes/60, minutes%60)
}
