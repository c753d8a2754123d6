package server

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestAViewerPreviewsAnApplyButNeverMakesIt(t *testing.T) {
	const request = `POST /v1/resources:apply`
	const body = `'source':'git','manifests':[{'machine':{'name':'n1'}},{'subnet':{'name':'lan','cidr':'192.0.2.0/24'}}]`
	d := startSecure(t)
	viewer, deployer := d.with(`'role':'viewer'`), d.with(`'role':'deployer'`)
	viewer.expect(request+" {"+body+",'validateOnly':true}", 200, "CREATED")
	viewer.expect(request+"?validateOnly=true {"+body+"}", 200, "CREATED")
	viewer.expect(request+" {"+body+"}", 403, "needs one of: admin, deployer")

	manifests := []*musterv1.Manifest{{Resource: &musterv1.Manifest_Machine{Machine: &musterv1.Instance{Name: "n1"}}}}
	for want, parts := range map[codes.Code][]*musterv1.ApplyRequest{
		codes.OK:               {{Source: "git", ValidateOnly: true}, {Manifests: manifests}},
		codes.PermissionDenied: {{Source: "git"}, {Manifests: manifests, ValidateOnly: true}},
		codes.InvalidArgument:  {{Source: "git", ValidateOnly: true}, {Source: "git", Manifests: manifests}},
	} {
		stream, err := musterv1.NewApplyServiceClient(viewer.conn).Apply(t.Context())
		must(t, err)
		for _, part := range parts {
			_ = stream.Send(part) // a refusal shows on receiving
		}
		if _, err := stream.CloseAndRecv(); status.Code(err) != want {
			t.Errorf("%v: got %v, want %v", parts, err, want)
		}
	}
	d.expect("GET /v1/instances/n1", 404, "")
	d.expect("GET /v1/subnets/lan", 404, "")

	secret := "muster_" + strings.Repeat("A", 26)
	deployer.expect(request+` {'source':'git','manifests':[{'location':'a.yaml:3','machine':{'name':'n1','notes':'`+secret+`'}}]}`, 400, "a.yaml:3")
	deployer.expect(request+" {"+body+"}", 200, "CREATED")
	d.expect("GET /v1/subnets/lan", 200, "192.0.2.0/24")
	deployer.expect(request+" {'source':'git','remove':[{'kind':'Subnet','name':'lan'}]}", 200, "PRUNED")
}
