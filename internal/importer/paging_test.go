package importer

import (
	"fmt"
	"strings"
	"testing"
)

// netBoxPage has a device for each id. count and next are JSON.
func netBoxPage(count, next string, ids ...int) string {
	var devices []string
	for _, id := range ids {
		devices = append(devices, fmt.Sprintf(`{"id":%d,"name":"n%d","device_type":{"model":"R650"}}`, id, id))
	}
	return fmt.Sprintf(`{"count":%s,"next":%s,"previous":null,"results":[%s]}`, count, next, strings.Join(devices, ","))
}

func TestOnlyAWholeListingPrunes(t *testing.T) {
	const (
		more   = `"https://netbox.example/next"`
		node   = `{"metadata":{"name":"n1"}}`
		record = `{"id":"a","name":"n1","state":"ACTIVE","etag":"7"}`
		other  = `{"id":"b","name":"n2","state":"ACTIVE","etag":"8"}`
	)
	for _, c := range []struct {
		listing, data string
		// warning is a part of the reason for which it prunes nothing.
		warning string
	}{
		{"NetBox's only page", netBoxPage("2", "null", 1, 2), ""},
		{"all of NetBox's pages", netBoxPage("3", more, 1, 2) + netBoxPage("3", "null", 3), ""},
		{"NetBox's devices without ids", `{"count":2,"results":[{"name":"a","device_type":{}},{"name":"b","device_type":{}}]}`, ""},
		{"a plain list of devices", `[{"id":1,"name":"n1","device_type":{}}]`, ""},
		{"NetBox's last page by cursor", netBoxPage("null", "null", 3), "no count"},
		{"NetBox's later pages by cursor", netBoxPage("null", more, 2) + netBoxPage("null", "null", 3), "no count"},
		{"NetBox's pages that repeat a device", netBoxPage("4", more, 1, 2) + netBoxPage("4", "null", 2, 4), "3 of 4"},
		{"NetBox's pages whose count grew", netBoxPage("3", more, 1, 2) + netBoxPage("4", "null", 3), "changed"},
		{"NetBox's first page", netBoxPage("1", more, 1), "one page of several"},
		{"NetBox results without their count", `{"results":[{"id":1,"name":"n1","device_type":{}}]}`, "no count"},

		{"kubectl's list", `{"kind":"List","metadata":{"resourceVersion":""},"items":[` + node + `]}`, ""},
		{"the API server's first page", `{"kind":"NodeList","metadata":{"continue":"x"},"items":[` + node + `]}`, "one page of several"},
		{"the API server's last page", `{"kind":"NodeList","metadata":{"resourceVersion":"9"},"items":[` + node + `]}`, "kubectl get nodes"},

		{"muster's only page", `{"instances":[` + record + `],"nextPageToken":"","totalSize":1}`, ""},
		{"a list that someone wrote", "instances:\n- name: n1\n", ""},
		{"an export from which a record was removed", "instances:\n- {id: a, name: n1, state: ACTIVE}\ntotalSize: 2\n", ""},
		{"muster's first page", `{"instances":[` + record + `],"nextPageToken":"x","totalSize":2}`, "one page of several"},
		{"muster's first page in the proto's spelling", `{"instances":[` + record + `],"next_page_token":"x"}`, "one page of several"},
		{"muster's last page", `{"instances":[` + other + `],"nextPageToken":"","totalSize":2}`, "1 of 2"},
		{"muster's last page twice", strings.Repeat(`{"instances":[`+other+`],"totalSize":2}`, 2), "1 of 2"},
	} {
		file, err := Read(t.Context(), []byte(c.data), Options{})
		if err != nil {
			t.Errorf("%s: %v", c.listing, err)
			continue
		}
		report := strings.Join(file.Report, "\n")
		if file.Partial != (c.warning != "") || !strings.Contains(report, c.warning) {
			t.Errorf("%s: partial is %v, want the warning %q in:\n%s", c.listing, file.Partial, c.warning, report)
		}
	}
}
