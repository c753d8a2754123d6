package server

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAPausedRollIsInTheMenuSaysHowToGoOnAndHasPages(t *testing.T) {
	d := startSecure(t)
	b, cookie := d.browser(), d.signIn("token="+d.secret)
	var machines, nodes []string
	for i := range 101 {
		machines = append(machines, fmt.Sprintf(`{'id':'n%03d','name':'n%03[1]d','cluster':'prod'}`, i))
		nodes = append(nodes, fmt.Sprintf(`{'name':'n%03d','instanceId':'n%03[1]d','outcome':'MANAGED','ready':true,'bootId':'1'}`, i))
	}
	d.expectOK(`POST /v1/instances:import {'instances':[`+strings.Join(machines, ",")+`]}`,
		`POST /v1/nodes:report {'cluster':'prod','mayDrain':true,'nodes':[`+strings.Join(nodes, ",")+`]}`)
	lacks(t, b.expect("GET /ui/", 200, "", cookie), "/ui/rolls")

	var started struct{ Runner string }
	answer := d.expect(`POST /v1/rolls {'name':'bios','action':'RUN','filter':{'cluster':'prod'}}`, 200, "")
	must(t, json.Unmarshal([]byte(answer), &started))
	lacks(t, b.expect("GET /ui/rolls", 200, ">Rolls</a>", cookie), "Go on with")
	d.expectOK(`POST /v1/rolls/bios:advance {'pause':true,'runner':'` + started.Runner + `'}`)
	lacks(t, b.expect("GET /ui/rolls/bios", 200, "muster roll run --name bios -- COMMAND", cookie), "n100")
	lacks(t, b.expect("GET /ui/rolls/bios?page=9", 200, "n100", cookie), "n099")

	confined := d.signIn("token=" + d.with(`'role':'operator','cluster':'edge'`).secret)
	lacks(t, b.expect("GET /ui/rolls", 200, "There are no rolls", confined), ">Rolls</a>")
	b.expect("GET /ui/rolls/bios", 404, "", confined)
}

func TestAFenceIsOfferedToOperatorsAndConfirmedForOneOutage(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	reportOutage := func(since string) {
		d.expectOK(`POST /v1/nodes:report {'cluster':'prod','nodes':[{'name':'n1','instanceId':'n1','outcome':'MANAGED','notReadyTime':'` + since + `'}]}`)
	}
	lacks(t, b.expect("GET /ui/machines/n1", 200, "", cookie), "/ui/actions/fence", "/ui/actions/drain") // its shim may not drain
	reportOutage("2026-01-01T00:00:00Z")
	b.expect("GET /ui/machines/n1", 200, "/ui/actions/fence", cookie)
	lacks(t, b.expect("GET /ui/machines/n1", 200, "", d.signIn("token="+d.with(`'role':'editor'`).secret)), "/ui/actions/fence")

	const fence = "POST /ui/actions/fence id=n1&reason=burnt&filledIn=yes"
	confirmation := confirmationOf(b.submit(fence, "Fence n1", cookie))
	reportOutage("2026-01-02T00:00:00Z")
	b.submit(fence+"&confirm="+confirmation, "Nothing was changed", cookie)
	lacks(t, d.expect("GET /v1/instances/n1", 200, ""), "burnt")
}
