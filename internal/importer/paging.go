package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Several APIs list machines a page at a time. Pruning by one page would retire the machines of the others, so such a
// listing must show that it is whole. The functions here return why it may be partial, or "" if it is whole.
// The URL of another page is never followed.

const onePage = "this is one page of several; fetch them all"

// whyPartialNetBox checks NetBox's pages. A plain list of devices is not a page, and counts as whole.
func whyPartialNetBox(documents, devices []any) string {
	pages := slices.DeleteFunc(slices.Clone(documents), func(document any) bool { return !hasKey(document, "results") })
	if len(pages) == 0 {
		return ""
	}
	if textAt(pages[0], "previous") != "" || textAt(pages[len(pages)-1], "next") != "" {
		return onePage
	}
	count, err := strconv.Atoi(textAt(pages[0], "count"))
	if err != nil { // the last page by cursor has no link to any other page
		return "this listing has no count, so pages may be missing; fetch it with offset= rather than start="
	}
	if slices.ContainsFunc(pages, func(page any) bool { return textAt(page, "count") != textAt(pages[0], "count") }) {
		return "the count changed from page to page, so devices may have been skipped; fetch them again"
	}
	// Pages by offset can repeat one device and skip another.
	if found := countDistinct(devices); found < count {
		return fmt.Sprintf("this listing has %d of %d devices; fetch all of its pages, with ordering=id", found, count)
	}
	return ""
}

// whyPartialObjects checks lists of Kubernetes objects. kubectl joins the API server's pages, and calls the result a List.
func whyPartialObjects(documents []any) string {
	for _, document := range documents {
		if textAt(document, "metadata", "continue") != "" {
			return onePage
		}
		if kind, isList := strings.CutSuffix(textAt(document, "kind"), "List"); isList && kind != "" {
			return fmt.Sprintf("a %sList may be the last page of several; give the output of: kubectl get %ss -o json", kind, strings.ToLower(kind))
		}
	}
	return ""
}

// whyPartialRecords checks muster's own lists.
func whyPartialRecords(documents, records []any) string {
	total := 0
	for _, document := range documents {
		if textAt(document, "nextPageToken")+textAt(document, "next_page_token") != "" {
			return onePage
		}
		size, _ := strconv.Atoi(cmp.Or(textAt(document, "totalSize"), textAt(document, "total_size")))
		total = max(total, size)
	}
	if total == 0 || isExport(records) {
		return ""
	}
	if found := countDistinct(records); found < total {
		return fmt.Sprintf("this listing has %d of %d records; give the output of muster export instead", found, total)
	}
	return ""
}

// isExport reports whether muster export wrote the records, which unlike the API leaves out their etags. An export
// is never a page. If it has fewer records than its totalSize, someone has removed them in order to prune them.
func isExport(records []any) bool {
	hasEtag := func(record any) bool { return textAt(record, "etag") != "" }
	return slices.ContainsFunc(records, isStored) && !slices.ContainsFunc(records, hasEtag)
}

func isStored(record any) bool { return textAt(record, "id") != "" && textAt(record, "state") != "" }

// countDistinct counts machines by their ids, or by their whole content where they have none.
func countDistinct(machines []any) int {
	seen := map[string]bool{}
	for _, machine := range machines {
		id := textAt(machine, "id")
		if id == "" {
			id = fmt.Sprint(machine)
		}
		seen[id] = true
	}
	return len(seen)
}
