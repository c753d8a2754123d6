package console

import (
	"bytes"
	"cmp"
	"html/template"
	"net/http"
	"strings"
	"sync"

	"github.com/muster-ccm/muster/internal/fleet/fields"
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
