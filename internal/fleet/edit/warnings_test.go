package edit_test

import (
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestAPreviewWarnsAboutWhatLooksLikeAMistake(t *testing.T) {
	const uuid, otherUUID = "4c4c4544-0042-4810-8052-b1c04f4d5a31", "4c4c4544-0042-4810-8052-b1c04f4d5a32"
	f := fleettest.Open(t, `{'name':'a','cluster':'prod','hardware':{'systemUuid':'`+uuid+`'}}`, `{'name':'b','cluster':'prod'}`)
	f.Report(`{'cluster':'prod','nodes':[{'name':'stray','outcome':'WAITING','systemUuid':'` + otherUUID + `'}]}`)
	for request, want := range map[string]string{
		`'refs':['a'],'set':{'bootProfile':'ubnutu'}`:                 "ubnutu",
		`'refs':['a'],'set':{'pool':'gup'}`:                           "gup",
		`'refs':['a'],'move':{'cluster':'pord'}`:                      `the cluster "pord" is new`,
		`'refs':['a'],'matchNode':{'name':'stray','cluster':'prod'}`:  "other hardware than a: its system UUID is " + otherUUID,
		`'refs':['b'],'matchNode':{'name':'stray','cluster':'prod'}`:  "",
		`'refs':['a'],'matchNode':{'name':'unseen','cluster':'prod'}`: "",
	} {
		caller := fleettest.Tester
		caller.Grants = fleettest.Tester.Grants
		answer, err := f.Edits.Edit(t.Context(), caller, fleettest.Parse(t, new(musterv1.EditInstancesRequest), "{'validateOnly':true,"+request+"}"))
		fleettest.Must(t, err)
		got := strings.Join(answer.Warnings, "\n") + answer.Results[0].GetWarning()
		if !strings.Contains(got, want) || want == "" && got != "" || answer.Impact.Machines != 1 {
			t.Errorf("%s: got %v, want the warning %q", request, answer, want)
		}
	}
	for cluster, want := range map[string]int{"prod": 0, "pord": 1} {
		req := &musterv1.CreateInstanceRequest{Instance: &musterv1.Instance{Name: "c", Cluster: cluster}, ValidateOnly: true}
		if in, err := f.Edits.Create(t.Context(), fleettest.Tester, req); err != nil || len(in.Warnings) != want {
			t.Errorf("a new machine in %s has the warnings %q (%v)", cluster, in.GetWarnings(), err)
		}
	}
}

func TestANewBoardDropsTheOldOnesUplinksAndIsNamedInTheHistory(t *testing.T) {
	const onBoard, onCard, onNewBoard = "3c:ec:ef:00:00:01", "3c:ec:ef:00:00:02", "3c:ec:ef:00:00:03"
	f := fleettest.Open(t,
		`{'name':'a','hardware':{'macs':['`+onBoard+`','`+onCard+`']},'network':{'uplinks':['`+onBoard+`','`+onCard+`']}}`,
		`{'name':'board','state':'PENDING','hardware':{'macs':['`+onNewBoard+`']}}`)
	f.OK(f.Patch("a", `{'hardware':{'macs':['`+onBoard+`']}}`))
	f.OK(f.Patch("board", `{'hardware':{'macs':['`+onNewBoard+`','`+onCard+`']}}`))
	in, err := f.Edits.Approve(t.Context(), fleettest.Tester, &musterv1.ApproveInstanceRequest{Ref: "board", Replaces: "a"})
	fleettest.Must(t, err)
	if got := strings.Join(in.Network.GetUplinks(), " "); got != onCard || !strings.Contains(strings.Join(in.Warnings, ""), "lacks: "+onBoard) {
		t.Errorf("the uplinks are %q, and the warnings %q", got, in.Warnings)
	}
	history, err := f.Inventory.History(t.Context(), fleettest.Tester, &musterv1.ListInstanceHistoryRequest{Ref: "a"})
	fleettest.Must(t, err)
	if got := history.Entries[0].Action; got != musterv1.HistoryEntry_REPLACE_BOARD {
		t.Errorf("the history says %v", got)
	}
}
