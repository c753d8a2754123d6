package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/backup"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/services"
)

// with makes a token, and returns the daemon as its bearer sees it.
func (d *daemon) with(fields string) *daemon {
	d.t.Helper()
	var created struct{ Secret string }
	must(d.t, json.Unmarshal([]byte(d.expect("POST /v1/tokens {"+fields+"}", 200, "")), &created))
	return d.as(created.Secret)
}

// call sends an RPC an empty request, and returns the first thing to come of it.
func (d *daemon) call(method string) codes.Code {
	ctx, cancel := context.WithCancel(d.t.Context())
	defer cancel()
	stream, err := d.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	must(d.t, err)
	_ = stream.SendMsg(new(emptypb.Empty)) // a refusal shows on receiving
	return status.Code(stream.RecvMsg(new(emptypb.Empty)))
}

// The RPCs come from the running server and the routes from the list that it serves, so one
// that is added fails here until someone has said who may call it.
func TestEveryRPCAndRouteAgainstEveryRole(t *testing.T) {
	const anyone, readers, writers = "anyone", "admin operator provisioner deployer editor viewer auditor", "admin operator provisioner deployer editor"
	const provisioners, deployers, bootSettings = "admin provisioner", "admin deployer", "admin provisioner deployer"
	allowed := map[string]string{
		"GetInstance": readers, "ListInstances": readers, "ListInstanceHistory": readers,
		"WatchInstances": readers + " ccm", "ResolveNode": readers + " ccm", "CheckPower": readers + " ccm",
		"CreateInstance": writers, "PutInstance": writers, "UpdateInstance": writers, "ReportPower": writers,
		"RetireInstance": writers, "ReinstateInstance": writers, "PurgeInstance": writers, "ImportInstances": writers, "ApproveInstance": writers,
		"EditInstances": writers, "MoveInstance": writers, "ConfirmInstance": writers, "UndoChange": writers, "ListChanges": readers, "GetChange": readers,
		"GetStatus": readers, "ListClusters": readers, "ListNodes": readers, "ListSources": readers, "ListPrometheusTargets": readers, "GetVersion": readers + " backup ccm enroll boot",
		"CreateSignInLink": readers, "ReportNodes": "admin ccm", "ForgetCluster": "admin",
		"SetPower": "admin operator", "PauseMachinePool": "admin operator", "ResumeMachinePool": "admin operator", "ClearPoolMember": "admin operator",
		"GetMachinePool": readers + " ccm", "ListMachinePools": readers + " ccm", "ListPoolMembers": readers + " ccm",
		"Apply": deployers, "PutMachinePool": deployers, "DeleteMachinePool": deployers,
		"ScaleMachinePool": "admin", "ReleasePoolMembers": "admin", "AdvancePoolMember": "admin", // and a ccm token that was made with scale
		"GetAddressPool": readers + " ccm", "ListAddressPools": readers + " ccm", "PreviewAddresses": readers + " ccm", "ListAddresses": readers,
		"PutAddressPool": deployers, "DeleteAddressPool": deployers, "PauseAddressPool": "admin operator", "ResumeAddressPool": "admin operator",
		"ReserveAddress": "admin operator", "ReleaseAddress": "admin operator", "ReleaseClusterAddresses": "admin operator",
		"ReinstallInstance": "admin operator provisioner", "WatchJoinTokens": "admin ccm", "GiveJoinTokens": "admin ccm",
		"FenceInstance": "admin operator", "WatchDrainChecks": "admin ccm",
		"AssignAddresses": "admin", "WatchAddresses": "admin", // and a ccm token that is confined to a cluster
		"StartRoll": "admin operator", "AdvanceRoll": "admin operator", "DeleteRoll": "admin operator", "GetRoll": readers, "ListRolls": readers,
		"EnrollInstance": writers + " enroll",
		"PutBootProfile": bootSettings, "UpdateBootProfile": bootSettings, "GetBootProfile": bootSettings, "ListBootProfiles": bootSettings + " auditor", "DeleteBootProfile": bootSettings, "BootData": "admin boot", "Metrics": readers,
		"PutSubnet": bootSettings, "GetSubnet": bootSettings + " auditor", "ListSubnets": bootSettings + " auditor", "DeleteSubnet": bootSettings, "RenderBootFile": provisioners,
		"CreateToken": provisioners, "GetToken": provisioners + " auditor", "ListTokens": provisioners + " auditor", "RevokeToken": provisioners, "StreamBackup": "admin backup",
		"RevokeMadeTokens": "admin", "ResumeTokens": "admin", "ListAccess": "admin auditor",
		"RotateToken": "admin", "ListAuthorities": "admin auditor", "AddAuthority": "admin", "PromoteAuthority": "admin", "DropAuthority": "admin",
		"GetCaller": strings.Join(auth.Roles, " "), "Logout": strings.Join(auth.Roles, " "), "GetLoginPage": anyone, "Login": anyone,
		"ListSessions": "admin auditor", "RevokeSessions": "admin",
		"Check": anyone, "List": anyone, "Watch": anyone, "ServerReflectionInfo": anyone,
	}
	d := startSecure(t)
	callers := map[string]*daemon{"no token": d.as(""), "an unknown token": d.as("muster_" + strings.Repeat("A", 26)), "a revoked token": d.with(`'name':'old','role':'admin'`)}
	d.expect("DELETE /v1/tokens/old", 200, "")
	for _, role := range auth.Roles {
		callers[role] = d.with(`'role':'` + strings.ToUpper(role) + `'`)
	}
	// A token with several grants may do what any of them may.
	for _, several := range [][]string{{"viewer", "backup"}, {"operator:gpu", "auditor"}, {"provisioner:a", "deployer:b", "viewer:c"}} {
		callers[strings.Join(several, "+")] = d.with(`'grants':['` + strings.Join(several, "','") + `']`)
	}
	walk := func(what, rpc string, try func(*daemon) codes.Code) {
		if allowed[rpc] == "" {
			t.Errorf("%s: this test does not say who may call it", what)
		}
		for who, caller := range callers {
			grants, _ := auth.ParseGrants(strings.Split(who, "+")...)
			want := codes.Unauthenticated
			if allowed[rpc] == anyone || grants.Have(strings.Fields(allowed[rpc])...) {
				want = codes.OK
			} else if len(grants) > 0 {
				want = codes.PermissionDenied
			}
			got := try(caller)
			if got != codes.Unauthenticated && got != codes.PermissionDenied {
				got = codes.OK // it was let in, whatever became of its empty request
			}
			if got != want {
				t.Errorf("%s with %s: got %v, want %v", what, who, got, want)
			}
		}
	}

	for service, info := range d.grpc.GetServiceInfo() {
		for _, m := range info.Methods {
			method := "/" + service + "/" + m.Name
			walk(method, m.Name, func(caller *daemon) codes.Code { return caller.call(method) })
		}
	}
	walk("the boot listener", "BootData", func(caller *daemon) codes.Code {
		code, _ := caller.boot("self/meta-data")
		return map[int]codes.Code{401: codes.Unauthenticated, 403: codes.PermissionDenied}[code]
	})
	walk("/metrics", "Metrics", func(caller *daemon) codes.Code {
		resp := caller.send("GET /metrics", "Authorization: Bearer "+caller.secret) // without the header, it is public
		defer resp.Body.Close()
		return map[int]codes.Code{401: codes.Unauthenticated, 403: codes.PermissionDenied}[resp.StatusCode]
	})
	// An RPC that is in a .proto file, but not in the list of services, would not be served.
	for file := range func(yield func(protoreflect.FileDescriptor) bool) {
		protoregistry.GlobalFiles.RangeFilesByPackage("muster.v1", yield)
	} {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			if served := len(d.grpc.GetServiceInfo()[string(service.FullName())].Methods); served != service.Methods().Len() {
				t.Errorf("%s has %d RPCs, but %d are served", service.Name(), service.Methods().Len(), served)
			}
		}
	}

	for _, m := range (services.Daemon{}).Methods() {
		if m.Route.Path == "" {
			continue
		}
		request := m.Route.Verb + " " + strings.ReplaceAll(m.Route.Path, "{ref}", "x")
		walk(request, string(m.Descriptor.Name()), func(caller *daemon) codes.Code {
			resp := caller.send(request)
			defer resp.Body.Close()
			return map[int]codes.Code{401: codes.Unauthenticated, 403: codes.PermissionDenied}[resp.StatusCode]
		})
	}
	for _, route := range []string{"/healthz", "/readyz", "/metrics", "/openapi.json"} {
		callers["no token"].expect("GET "+route, 200, "")
	}
}

func TestTheGateDeniesWhatItDoesNotKnow(t *testing.T) {
	err := startDev(t, openStore(t)).gate.Unary(t.Context(), gate.Request{Method: "New"}, func(context.Context) error { return nil })
	if status.Code(err) != codes.PermissionDenied {
		t.Errorf("got %v", err)
	}
}

func TestAStrangersBodyIsNotRead(t *testing.T) {
	d := startSecure(t)
	d.as("").expect("POST /v1/instances {", 401, "Authorization: Bearer SECRET")
	d.as("").expect("GET /v1/instances", 401, "", "Grpc-Metadata-Authorization: Bearer "+d.secret)
}

func TestAConfinedTokenStaysInItsCluster(t *testing.T) {
	d := startSecure(t)
	d.expect(`POST /v1/instances {'name':'shared'}`, 200, "")
	d.expect(`POST /v1/instances {'name':'theirs','id':'hidden-id','cluster':'hidden'}`, 200, "")
	editor := d.with(`'name':'ci','role':'editor','cluster':'Prod'`)

	for _, c := range []struct {
		request string
		code    int
		text    string
	}{
		{`POST /v1/instances {'name':'a'}`, 200, `'cluster':'prod'`},
		{`PUT /v1/instances/b {}`, 200, `'cluster':'prod'`},
		{`GET /v1/instances/a/history`, 200, `'actor':'ci'`},
		{`GET /v1/instances`, 200, `'totalSize':3`},
		{`GET /v1/instances/shared`, 200, ""},
		{`POST /v1/nodes:resolve {'name':'a'}`, 200, "MATCHED"},

		{`POST /v1/instances {'name':'c','cluster':'stage'}`, 403, "keeps records in the cluster prod"},
		{`PATCH /v1/instances/a {'cluster':'stage'}`, 403, ""},
		{`PATCH /v1/instances/a {'cluster':''}`, 403, ""},
		{`PATCH /v1/instances/shared {'cluster':'prod'}`, 403, "has no cluster"},
		{`PUT /v1/instances/shared {}`, 403, ""},
		{`DELETE /v1/instances/shared`, 403, ""},
		{`POST /v1/instances/shared:reportPower {'state':'OFF'}`, 403, ""},
		{`GET /v1/instances?cluster=stage`, 403, "confined to the cluster prod"},
		{`GET /v1/instances:watch?cluster=stage`, 403, ""},
		{`POST /v1/nodes:resolve {'name':'a','cluster':'stage'}`, 403, ""},

		{`GET /v1/instances/theirs`, 404, ""},
		{`GET /v1/instances/theirs/history`, 404, ""},
		{`DELETE /v1/instances/theirs`, 404, ""},
		{`PUT /v1/instances/theirs {}`, 409, "a machine of another cluster"},
		{`POST /v1/nodes:resolve {'name':'theirs'}`, 200, "OTHER_CLUSTER"},
	} {
		if reply := editor.expect(c.request, c.code, c.text); strings.Contains(reply, "hidden") {
			t.Errorf("%s tells of another cluster: %s", c.request, reply)
		}
	}

	watch, err := editor.WatchInstances(t.Context(), new(musterv1.WatchInstancesRequest))
	must(t, err)
	for _, want := range []string{"a", "b", "shared", ""} {
		if event, err := watch.Recv(); err != nil || event.Instance.GetName() != want {
			t.Errorf("the watch sent %v (%v), want %q", event, err, want)
		}
	}
}

func TestAWatchEndsWithItsToken(t *testing.T) {
	d := startSecure(t)
	revoked := d.with(`'name':'revoked','role':'ccm'`)
	resp := revoked.send("GET /v1/instances:watch")
	defer resp.Body.Close()
	var watches []musterv1.InventoryService_WatchInstancesClient
	for _, caller := range []*daemon{revoked, d.with(`'name':'brief','role':'viewer','ttl':'3s'`)} {
		watch, err := caller.WatchInstances(t.Context(), new(musterv1.WatchInstancesRequest))
		must(t, err)
		_, err = watch.Recv()
		must(t, err)
		watches = append(watches, watch)
	}

	if _, err := watches[1].Recv(); status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), "expired") {
		t.Errorf("the brief watch ended with %v", err)
	}
	d.expect("DELETE /v1/tokens/revoked", 200, "")
	d.expect(`POST /v1/instances {'name':'afterwards'}`, 200, "")
	if event, err := watches[0].Recv(); status.Code(err) != codes.Unauthenticated {
		t.Errorf("the revoked watch got %v, %v", event, err)
	}
	if rest, _ := io.ReadAll(resp.Body); strings.Contains(string(rest), "afterwards") || !strings.Contains(string(rest), "revoked") {
		t.Errorf("the revoked REST watch got %s", rest)
	}
}

func TestTokenRules(t *testing.T) {
	d := startSecure(t)
	d.expect(`POST /v1/tokens {'role':'ccm','cluster':'prod'}`, 200, `'name':'ccm-prod-`)
	d.expect(`POST /v1/tokens?validateOnly=true {'name':'dry','role':'viewer'}`, 200, `'secret':''`)
	d.expect("GET /v1/tokens/dry", 404, "")
	d.expect("DELETE /v1/tokens/admin", 409, "the last admin token")
	d.expect(`POST /v1/tokens {'name':'Admin','role':'viewer'}`, 409, "there is a token admin already")
	for fields, want := range map[string]string{
		``:                                                    "role: '' is not a role; use one of admin, operator, provisioner",
		`'role':'admin','cluster':'prod'`:                     "cannot confine an admin",
		`'grants':['viewer','auditor:a']`:                     "grants: cannot confine an auditor",
		`'grants':['viewer:']`:                                "lacks a cluster after its colon",
		`'grants':['viewer','ccm:a']`:                         "go with no other grant",
		`'grants':['viewer'],'role':'admin'`:                  "grants: cannot be given together",
		`'role':'viewer','cluster':' '`:                       "cluster: is blank",
		`'role':'viewer','name':'a/b'`:                        "name: 'a/b' is not valid",
		`'role':'viewer','name':'dev'`:                        "without a token",
		`'role':'viewer','ttl':'24h'`:                         "ttl: '24h' is not a number of seconds",
		`'role':'viewer','ttl':'0s'`:                          "ttl: must end in the future",
		`'role':'viewer','expireTime':'2001-01-01T00:00:00Z'`: "expireTime: must end in the future",
	} {
		d.expect("POST /v1/tokens {"+fields+"}", 400, want)
	}
}

// A secret is in the response that creates it and nowhere else, even if it is pasted in the wrong place.
func TestNoSecretIsKeptOrRepeated(t *testing.T) {
	st := openStore(t)
	d := startWith(t, Config{Store: st}, defaultTimeouts)
	editor := d.with(`'name':'ci','role':'editor'`)
	editor.expect(`POST /v1/instances {'name':'n'}`, 200, "")

	var said strings.Builder
	for _, request := range []string{
		"GET /v1/tokens", "GET /v1/tokens/ci", "GET /v1/instances/n/history", "GET /metrics",
		"DELETE /v1/tokens/%s", "GET /v1/instances/%s", "GET /%s", "GET /v1/instances?%s", "GET /v1/instances?pageSize=%s",
		"POST /v1/instances {'name':'%s'}", "POST /v1/instances {'%s':1}", "POST /v1/instances {'name':'m','id':'%s'}",
		"PATCH /v1/instances/n {'labels':{'a':'%s'}}", "PATCH /v1/instances/n {'labels':{'%s':''}}", "POST /v1/tokens {'role':'viewer','name':'%s'}",
	} {
		resp := d.send(strings.ReplaceAll(request, "%s", editor.secret))
		_, err := io.Copy(&said, resp.Body)
		must(t, errors.Join(err, resp.Body.Close()))
	}
	file, err := backup.Take(t.Context(), st)
	must(t, err)
	stored, err := io.ReadAll(file)
	must(t, err)
	everything := strings.ToUpper(fmt.Sprint(&said, d.logs, string(stored)))
	for _, secret := range []string{d.secret, editor.secret} {
		if random := strings.TrimPrefix(secret, "muster_"); len(random) != 26 || strings.Contains(everything, random) {
			t.Errorf("a secret shows in:\n%s\n%s", &said, d.logs)
		}
	}
}
