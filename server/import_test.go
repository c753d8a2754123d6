package server

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/client"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/imports"
)

const importRequest = "POST /v1/instances:import"

// largeImport is more than one message holds, and has to wait for its turn.
func largeImport() string {
	var records []string
	for i := range 4000 {
		records = append(records, fmt.Sprintf("{'name':'n%d','hardware':{'serial':'%0400d'}}", i, i))
	}
	return "{'instances':[" + strings.Join(records, ",") + "]}"
}

func (d *daemon) client() *client.Client {
	c, err := client.New(d.local)
	must(d.t, err)
	d.t.Cleanup(func() { c.Close() })
	return c
}

func TestImportOverREST(t *testing.T) {
	d := startSecure(t)
	body := largeImport()
	d.with(`'role':'viewer'`).expect(importRequest+" {", 403, "")
	d.expect(importRequest+"?validateOnly=true "+body, 200, "CREATED")
	d.expect(importRequest+` {'instances':[{'name':'ok'},{'name':'a b'}]}`, 400, `'field':'instances[1]'`)
	d.expect(importRequest+` {'instances':[`+strings.Repeat("{},", imports.MaxRows)+`{}]}`, 400, "limited to 200000 records")
	d.expect("GET /v1/instances", 200, `'totalSize':0`)
	d.expect(importRequest+" "+body, 200, "CREATED")
	d.expect("GET /v1/instances?pageSize=1", 200, `'totalSize':4000`)
}

func TestAnImportThatWouldNotFitInMemoryIsRefused(t *testing.T) {
	d := startSecure(t)
	body := largeImport()
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	usual := debug.SetMemoryLimit(int64(memory.HeapAlloc))
	defer debug.SetMemoryLimit(usual)
	d.expect(importRequest+" "+body, 400, "split the import, or give the daemon more memory")
	d.expect(importRequest+" {'instances':[{'name':'small'}]}", 200, "CREATED")
	d.expect("GET /v1/instances", 200, `'totalSize':1`)

	debug.SetMemoryLimit(int64(memory.HeapAlloc) + 1<<30)
	d.expect(importRequest+" "+body, 200, "CREATED")
}

func TestAnImportsBodyIsReadInAnyOrderAndStrictly(t *testing.T) {
	d := startSecure(t)
	for _, c := range []struct {
		body string
		code int
		text string
	}{
		{"\ufeff{ 'rows' :\r\n[ {'instance':{'name':'b'}} ] , 'instances': [ {'name':'a'}\n] , 'validate_only' : true }", 200,
			`{'results':[{'location':'instances[0]','name':'a','action':'CREATED','changes':[],'notes':[]},{'location':'rows[0]','name':'b'`},
		{`{'instances':null,'rows':[]}`, 200, `{'results':[],'refusal':'',`},
		{`{'instances':[{'name':'a b'}],'alwaysReport':true}`, 200, `'refusal':'correct the invalid rows`},
		{``, 400, "instances: is required"},
		{`[{'name':'a'}]`, 400, "body: must be an object"},
		{`{'instances':[{'name':'a'}]`, 400, "body: is not JSON: line 1"},
		{`{'instances':{'name':'a'}}`, 400, "instances: must be a list"},
		{`{'instances':[{'name':'a'}],'instances':[]}`, 400, "duplicate field"},
		{`{'instances':[{'name':'a'}],'validateOnyl':true}`, 400, "did you mean 'validateOnly'"},
		{`{'instances':[{'name':'a'},null]}`, 400, "instances[1]: must be an object"},
		{`{'instances':[{'name':'a','name':'b'}]}`, 400, "instances[0]: duplicate field"},
		{`{'instances':[{'zome':'a'},{'name':'a'},{'name':1}]}`, 400, `instances[0].zome: is not a field; did you mean 'zone'?\ninstances[2].name: must be`},
		{`{'instances':[{'name':'a','addresses':[` + strings.Repeat("{},", 63) + `{}]}]}`, 400, "; and 54 more"},
	} {
		d.expect(importRequest+" "+c.body, c.code, c.text)
	}
	d.expect("GET /v1/instances", 200, `'totalSize':0`)
}

func TestAnImportPastALimitIsRefusedWithoutBeingDecoded(t *testing.T) {
	d := startSecure(t)
	millions := strings.Repeat("{},", 4_000_000) + "{}"
	for body, want := range map[string]string{
		`{'instances':[` + millions + `]}`:                 "limited to 200000 records",
		`{'rows':[` + millions + `]}`:                      "limited to 200000 records",
		`{'instances':[` + millions:                        "is not JSON",
		`[` + millions + `]`:                               "over 1 MiB outside its lists",
		`{'machines':[` + millions + `]}`:                  "over 1 MiB outside its lists",
		`{'instances':[{},{'taints':[` + millions + `]}]}`: "instances[1]: is over the limit of 1 MiB",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		d.expect(importRequest+" "+body, 400, want)
		runtime.ReadMemStats(&after)
		// This counts the client's copies too. Decoding takes over a hundred times the body's size.
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 20*uint64(len(body)) {
			t.Errorf("%.20s…: %d MiB were allocated for a body of %d MiB", body, allocated>>20, len(body)>>20)
		}
	}
}

func TestTheClientNamesARecordThatNoMessageHolds(t *testing.T) {
	d := startSecure(t)
	record := func(name string, size int) *musterv1.ImportRow {
		return &musterv1.ImportRow{Location: "line " + name, Instance: &musterv1.Instance{Name: name, Zone: strings.Repeat("z", size)}}
	}
	_, err := d.client().Import(t.Context(), &musterv1.ImportInstancesRequest{Rows: []*musterv1.ImportRow{record("1", 1), record("2", 1<<20)}})
	if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), "line 2: is over the limit of 1 MiB") {
		t.Errorf("got %v", err)
	}
	// Each of these fits in a message, but not both.
	_, err = d.client().Import(t.Context(), &musterv1.ImportInstancesRequest{Rows: []*musterv1.ImportRow{record("1", 200<<10), record("2", 900<<10)}})
	if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), "line 2: zone:") {
		t.Errorf("got %v", err)
	}
}

// All of these requests share one HTTP/2 connection.
func TestLargeImportsTakeTurns(t *testing.T) {
	d := startSecure(t)
	body := strings.ReplaceAll(largeImport(), "'", `"`)
	post := func(body io.Reader) string {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, d.url+"/v1/instances:import?validateOnly=true", body)
		must(t, err)
		req.Header.Set("Authorization", "Bearer "+d.secret)
		resp, err := d.web.Do(req)
		must(t, err)
		_, err = io.Copy(io.Discard, resp.Body)
		must(t, err)
		must(t, resp.Body.Close())
		return resp.Status + ", " + resp.Header.Get("Retry-After")
	}

	// The first has its turn once the daemon has read more of it than any buffer holds.
	var wg sync.WaitGroup
	answers := make(chan string, imports.MaxWaiting+2)
	slow, upload := io.Pipe()
	wg.Go(func() { answers <- post(slow) })
	_, err := io.WriteString(upload, strings.Repeat(" ", 4*imports.LargeBytes))
	must(t, err)
	for range imports.MaxWaiting + 1 {
		wg.Go(func() { answers <- post(strings.NewReader(body)) })
	}
	if refused := <-answers; refused != "503 Service Unavailable, 30" {
		t.Errorf("the one that had no room got %s", refused)
	}
	d.expect(importRequest+` {'instances':[{'name':'small'}]}`, 200, "CREATED")

	_, err = io.WriteString(upload, body)
	must(t, err)
	must(t, upload.Close())
	wg.Wait()
	for range imports.MaxWaiting + 1 {
		if answer := <-answers; answer != "200 OK, " {
			t.Errorf("one that waited got %s", answer)
		}
	}
}

func TestLargeImportsTakeTurnsOverGRPC(t *testing.T) {
	d := startSecure(t)
	large := &musterv1.ImportInstancesRequest{ValidateOnly: true}
	for i := range imports.LargeRows + 1 {
		large.Instances = append(large.Instances, &musterv1.Instance{Name: fmt.Sprint("n", i)})
	}
	// No stream is ended, so one has its turn, some wait, and the rest are refused.
	var streams []musterv1.InventoryService_ImportInstancesClient
	answers := make(chan error, imports.MaxWaiting+2)
	for range cap(answers) {
		stream, err := d.ImportInstances(t.Context())
		must(t, err)
		must(t, stream.Send(large))
		streams = append(streams, stream)
		go func() { answers <- stream.RecvMsg(new(musterv1.ImportInstancesResponse)) }()
	}
	if err := <-answers; status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "try again in 30s") {
		t.Errorf("the one that had no room got %v", err)
	}
	for _, stream := range streams {
		must(t, stream.CloseSend())
	}
	for range imports.MaxWaiting + 1 {
		must(t, <-answers)
	}
}

func TestTheLogSaysWhatAnImportDid(t *testing.T) {
	d := startSecure(t)
	const two, bad = `'source':'dc','instances':[{'name':'a'},{'name':'b'}]`, `'instances':[{'name':'a'},{'name':'c d'}]`
	for _, c := range []struct{ body, want string }{
		{two + `,'validateOnly':true`, "import=dry-run source=dc rows=2 validateOnly=true created=2 updated=0"},
		{two, "import=applied source=dc rows=2 created=2 updated=0 unchanged=0 retired=0 skipped=0 invalid=0"},
		{bad, `import=refused source="" rows=2 created=0 updated=0 unchanged=1 retired=0 skipped=0 invalid=1 error=`},
		{bad + `,'alwaysReport':true`, `import=refused source="" rows=2 created=0 updated=0 unchanged=1 retired=0 skipped=0 invalid=1 refusal=`},
		{`'source':'dc','prune':true,'instances':[{'name':'a','zone':'z'}]`, "import=applied source=dc rows=1 created=0 updated=1 unchanged=0 retired=1"},
		{`'prune':true`, "import=refused error="},
	} {
		before := len(d.logs.String())
		must(t, d.send(importRequest+" {"+c.body+"}").Body.Close())
		if line := d.logs.String()[before:]; !strings.Contains(line, c.want) {
			t.Errorf("{%s} logged\n%swant %s", c.body, line, c.want)
		}
	}
}
