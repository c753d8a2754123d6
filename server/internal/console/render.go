package console

import (
	"bytes"
	"cmp"
	"fmt"
	"html/template"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A page is what a template is given.
type page struct {
	*pageRequest
	// Name is that of its template. Section is the entry of the menu that it belongs to.
	Name, Title, Section string
	// Live makes the page follow the fleet.
	Live bool
	// Code is the HTTP status, if that is not 200.
	Code int
	Data any
}

// templates has each page, with the layout and the parts that pages share.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "templates/*.html"))
	all := map[string]*template.Template{}
	entries, _ := files.ReadDir("templates/pages") // it is embedded
	for _, entry := range entries {
		all[strings.TrimSuffix(entry.Name(), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, "templates/pages/"+entry.Name()))
	}
	return all
})

// render sends nothing unless the whole page could be made.
func (pr *pageRequest) render(p page) error {
	p.pageRequest, p.Section = pr, cmp.Or(p.Section, p.Name)
	var html bytes.Buffer
	if err := templates()[p.Name].Execute(&html, p); err != nil {
		if pr.r.Context().Err() == nil { // a browser that goes to another page ends this one's calls
			pr.Gate.Log.Error("a page of the console failed", "page", p.Name, "error", err)
		}
		return err
	}
	pr.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	pr.w.WriteHeader(cmp.Or(p.Code, http.StatusOK))
	_, _ = html.WriteTo(pr.w) // fails if the browser has gone
	return nil
}

var functions = template.FuncMap{
	"list": func(items ...any) []any { return items }, "join": strings.Join, "add": func(a, b int) int { return a + b },
	"number": number, "count": count, "word": word, "historyAction": historyAction, "sentence": sentence, "ago": ago, "clock": clock, "hours": hours,
	"addresses": fields.Addresses, "machineBadges": machineBadges, "reportBadges": reportBadges, "powerBadge": powerBadge, "poolBadge": poolBadge,
	"clusterBar": clusterBar, "poolBar": poolBar, "takenShare": takenShare, "attentionBadge": attentionBadge, "attentionLink": attentionLink,
	"listLink": listLink, "orNone": orNone, "reword": reword, "commandLabel": commandLabel,
	"installBadge": installBadge, "usesBootData": fields.UsesBootData,
	"drainBadge": drainBadge, "podsLeft": fields.PodsLeft, "roughly": roughly,
	"rollBadge": rollBadge, "rollMachineBadge": rollMachineBadge, "rollBar": rollBar, "rollCommand": rollCommand,
	"factGroups": fields.FactGroups, "factsSummary": fields.FactsSummary,
}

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

// sentence gives a text its capital. A first word with a digit is a name, such as r12-n07, and keeps its spelling.
func sentence(text string) string {
	firstWord, _, _ := strings.Cut(text, " ")
	if text == "" || strings.ContainsFunc(firstWord, unicode.IsDigit) {
		return text
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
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
