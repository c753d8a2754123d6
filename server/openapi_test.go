package server

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ccm/muster/server/internal/services"
)

type openAPI struct {
	Info                struct{ Title string }
	Security            []map[string][]string
	SecurityDefinitions map[string]struct{ In, Name string }
	Paths               map[string]map[string]struct{ Parameters []struct{ In, Name string } }
	Definitions         map[string]struct{ Properties map[string]map[string]any }
}

func servedOpenAPI(t *testing.T) (api openAPI) {
	must(t, json.Unmarshal([]byte(startDev(t, openStore(t)).expect("GET /openapi.json", 200, "")), &api))
	return api
}

func TestTheOpenAPIHasItsTitleAndAsksForAToken(t *testing.T) {
	api := servedOpenAPI(t)
	token := api.SecurityDefinitions["token"]
	if api.Info.Title != "muster" || token.In != "header" || token.Name != "Authorization" {
		t.Errorf("the title is %q, and the token is %+v", api.Info.Title, token)
	}
	if diff := cmp.Diff([]map[string][]string{{"token": {}}}, api.Security); diff != "" {
		t.Errorf("the security (-want +got):\n%s", diff)
	}
}

func TestTheOpenAPILeavesOutOnlyTheShimsRoutes(t *testing.T) {
	api := servedOpenAPI(t)
	var leftOut []string
	for _, m := range (services.Daemon{}).Methods() {
		if _, isListed := api.Paths[m.Route.Path][strings.ToLower(m.Route.Verb)]; !isListed && m.Route.Path != "" {
			leftOut = append(leftOut, string(m.Descriptor.Name()))
		}
	}
	slices.Sort(leftOut)
	want := []string{"AdvancePoolMember", "AssignAddresses", "ReleasePoolMembers", "ReportNodes", "ScaleMachinePool", "WatchAddresses"}
	if diff := cmp.Diff(want, leftOut); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheOpenAPIHasEachRoutesHeadersAndMask(t *testing.T) {
	api := servedOpenAPI(t)
	for route, want := range map[string]string{
		"get /v1/instances/{ref}":          "",
		"post /v1/nodes:resolve":           "",
		"post /v1/instances":               "Muster-Change-Id Muster-Reason",
		"put /v1/instances/{ref}":          "If-Match Muster-Change-Id Muster-Reason",
		"post /v1/instances/{ref}:approve": "If-Match Muster-Change-Id Muster-Reason",
		"patch /v1/instances/{ref}":        "If-Match Muster-Change-Id Muster-Reason updateMask",
		"patch /v1/bootProfiles/{ref}":     "If-Match Muster-Change-Id Muster-Reason updateMask",
	} {
		verb, path, _ := strings.Cut(route, " ")
		var got []string
		for _, p := range api.Paths[path][verb].Parameters {
			if p.In == "header" || p.Name == "updateMask" {
				got = append(got, p.Name)
			}
		}
		slices.Sort(got)
		if strings.Join(got, " ") != want {
			t.Errorf("%s has %q, want %s", route, got, want)
		}
	}
}

func TestTheOpenAPITellsGeneratorsToSendNoListThatWasLeftOut(t *testing.T) {
	api := servedOpenAPI(t)
	for _, list := range []string{"Instance.aliases", "Instance.addresses", "Instance.taints", "Hardware.macs", "Network.uplinks"} {
		message, field, _ := strings.Cut(list, ".")
		if property := api.Definitions["v1"+message].Properties[field]; property["x-omitempty"] != true || property["description"] == nil {
			t.Errorf("%s is %v", list, property)
		}
	}
}
