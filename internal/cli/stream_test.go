package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const recordsPerPage = 200

// A pagedDaemon lists records a page at a time, and notes how much the CLI had printed before the last page.
type pagedDaemon struct {
	musterv1.UnimplementedInventoryServiceServer
	musterv1.UnimplementedFleetServiceServer
	// isOld makes it a daemon of the release before.
	isOld   bool
	records []*musterv1.Instance
	// lastPageFails makes the last page an error.
	lastPageFails bool

	output                     bytes.Buffer
	printed, printedBeforeLast atomic.Int64
}

func (d *pagedDaemon) GetVersion(context.Context, *musterv1.GetVersionRequest) (*musterv1.GetVersionResponse, error) {
	if d.isOld {
		return &musterv1.GetVersionResponse{ApiLevel: wire.APILevel - 1}, nil
	}
	return &musterv1.GetVersionResponse{ApiLevel: wire.APILevel}, nil
}

func (d *pagedDaemon) ListInstances(_ context.Context, req *musterv1.ListInstancesRequest) (*musterv1.ListInstancesResponse, error) {
	start, _ := strconv.Atoi(req.PageToken)
	if end := start + recordsPerPage; end < len(d.records) {
		return &musterv1.ListInstancesResponse{Instances: d.records[start:end], NextPageToken: strconv.Itoa(end)}, nil
	}
	d.printedBeforeLast.Store(d.printed.Load())
	if d.lastPageFails {
		return nil, status.Error(codes.Internal, "the store has failed")
	}
	return &musterv1.ListInstancesResponse{Instances: d.records[start:]}, nil
}

func (d *pagedDaemon) Write(data []byte) (int, error) {
	d.printed.Add(int64(len(data)))
	return d.output.Write(data)
}

// run returns the standard output of a command.
func (d *pagedDaemon) run(t *testing.T, command string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	musterv1.RegisterInventoryServiceServer(server, d)
	musterv1.RegisterFleetServiceServer(server, d)
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	root := Root()
	root.SetOut(d)
	root.SetArgs(append(strings.Fields(command), "--plaintext", "--servers", listener.Addr().String()))
	err = root.ExecuteContext(t.Context())
	return d.output.String(), err
}

// awkwardRecords have values that YAML quotes or folds, and one that a terminal would not be sent.
func awkwardRecords(count int) (all []*musterv1.Instance) {
	for i := range count {
		all = append(all, &musterv1.Instance{
			Name: fmt.Sprint("n", i), Zone: "no", State: musterv1.Instance_ACTIVE, Labels: map[string]string{"a10": "", "a9": "0123"},
			ProviderId: strings.Repeat("a <long> text: ", i%12) + "\u202e",
			Addresses:  []*musterv1.Address{{Type: "InternalIP", Address: "192.0.2.1"}},
			Hardware:   &musterv1.Hardware{Macs: []string{"00:00:5e:00:53:01"}},
		})
	}
	return all
}

// atOnce converts a whole message in one step, which is how the output is defined.
func atOnce(t *testing.T, m proto.Message, f output.Format) string {
	data, err := protojson.MarshalOptions{EmitUnpopulated: f == output.JSON}.Marshal(m)
	var text bytes.Buffer
	if err == nil && f == output.JSON {
		err = json.Indent(&text, append(data, '\n'), "", "  ")
	} else if err == nil {
		data, err = yaml.JSONToYAML(data)
		text.Write(data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return text.String()
}

var streamedCommands = []string{"export -o yaml", "export -o json", "export -o jsonl", "export -o csv", "list -o yaml", "list -o json"}

func TestRecordsArePrintedAsTheyArrive(t *testing.T) {
	for _, command := range streamedCommands {
		d := &pagedDaemon{records: awkwardRecords(3 * recordsPerPage)}
		printed, err := d.run(t, command)
		if early := int(d.printedBeforeLast.Load()); err != nil || early < len(printed)/2 {
			t.Errorf("%s printed %d of %d bytes before the last of three pages (%v)", command, early, len(printed), err)
		}
		if count := strings.Count(printed, "192.0.2.1"); count != len(d.records) {
			t.Errorf("%s printed %d records", command, count)
		}
	}
}

func TestAStreamedListIsTheSameAsOneMessage(t *testing.T) {
	for _, f := range []output.Format{output.JSON, output.YAML} {
		for _, count := range []int{0, 1, recordsPerPage + 1} {
			d := &pagedDaemon{records: awkwardRecords(count)}
			want := atOnce(t, &musterv1.ListInstancesResponse{Instances: d.records, TotalSize: int32(count)}, f)
			want = strings.Replace(want, ",\n  \"appliedFilters\": []", "", 1) // only an answer of the API has it
			if count == 0 && f == output.YAML {
				want = "instances: []\n"
			} else if f == output.YAML {
				want = importer.YAMLExportStart + want
			}
			got, err := d.run(t, "export -o "+string(f))
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("%d records as %s: %v\n%s", count, f, err, diff)
			}
		}
	}
}

func TestYAMLInPiecesIsTheSameAsAtOnce(t *testing.T) {
	results := []*musterv1.ImportResult{{Name: "n1", Notes: []string{"two\nlines\n\n"}}, {}, {Name: "n2"}}
	for _, m := range []proto.Message{
		&musterv1.ImportInstancesResponse{},
		&musterv1.ImportInstancesResponse{Results: results, Refusal: strings.Repeat("a long reason ", 12)},
		&musterv1.BootProfile{Name: "p", NetworkConfig: "a: b\n\n", UserData: "#cloud-config\n\x1b\n", VendorData: "c\n\n"},
		awkwardRecords(12)[11],
	} {
		root := Root()
		var got strings.Builder
		root.SetOut(&got)
		err := output.NewPrinter(root, output.YAML).PrintMessage(m)
		if diff := cmp.Diff(atOnce(t, m, output.YAML), got.String()); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}
}

func TestAListThatFailsHalfWayCannotBeImported(t *testing.T) {
	for _, command := range streamedCommands {
		d := &pagedDaemon{records: awkwardRecords(2 * recordsPerPage), lastPageFails: true}
		printed, err := d.run(t, command)
		if err == nil || !strings.Contains(err.Error(), "the store has failed") || !strings.Contains(printed, "incomplete") {
			t.Errorf("%s: %v, and the output ends in %q", command, err, printed[max(0, len(printed)-100):])
		}
		if file, err := importer.Read(t.Context(), []byte(printed), importer.Options{}); err == nil {
			t.Errorf("%s: import reads %d rows of it", command, len(file.Rows))
		}
	}
}

func TestNothingIsPrintedOfAFailedTableOrFirstPage(t *testing.T) {
	counts := map[string]int{"list": 2 * recordsPerPage, "list -o wide": 2 * recordsPerPage}
	for _, command := range streamedCommands {
		counts[command] = 1
	}
	for command, count := range counts {
		d := &pagedDaemon{records: awkwardRecords(count), lastPageFails: true}
		if printed, err := d.run(t, command); err == nil || printed != "" {
			t.Errorf("%s printed %.100q (%v)", command, printed, err)
		}
	}
}

func TestACommandStopsAtAnOlderDaemon(t *testing.T) {
	for _, command := range []string{"list", "add n1", "retire n1", "enroll --no-addresses --sysfs " + t.TempDir()} {
		d := &pagedDaemon{records: awkwardRecords(1), isOld: true}
		if printed, err := d.run(t, command); printed != "" || !strings.Contains(fmt.Sprint(err), "upgrade the daemon first") {
			t.Errorf("%s printed %q (%v)", command, printed, err)
		}
	}
}

func TestAnExportShowsThatItIsCut(t *testing.T) {
	for _, format := range []string{"csv", "yaml", "json", "jsonl"} {
		d := &pagedDaemon{records: awkwardRecords(3)}
		for _, in := range d.records {
			in.Id = "i-" + in.Name
		}
		whole, err := d.run(t, "export -o "+format)
		if err != nil {
			t.Fatal(err)
		}
		seemsWhole := func(text string) bool {
			file, err := importer.Read(t.Context(), []byte(text), importer.Options{})
			return err == nil && len(file.Rows) > 0 && file.Rows[len(file.Rows)-1].MayBeCut == ""
		}
		if !seemsWhole(whole) || !seemsWhole(strings.ReplaceAll(whole, "\n", "\r\n")) {
			t.Errorf("a whole export as %s is doubted:\n%s", format, whole)
		}
		for size := range len(strings.TrimRight(whole, " 3\n")) { // YAML's last number is not needed
			if seemsWhole(whole[:size]) {
				t.Errorf("as %s, this seems whole:\n%s", format, whole[:size])
			}
		}
	}
}
