package status_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// sums adds up the series whose names match, by the rest of their name and their labels other than cluster and pool.
func (d *daemon) sums(metrics, prefix string) map[string]int {
	sums := map[string]int{}
	names := regexp.MustCompile(`,?(cluster|pool)="[^"]*",?`)
	lines := regexp.MustCompile(`(?m)^` + prefix + `((?:attention|machines|installations)\{.*\}) (\d+)$`)
	for _, line := range lines.FindAllStringSubmatch(metrics, -1) {
		count, err := strconv.Atoi(line[2])
		d.must(err)
		sums[names.ReplaceAllString(line[1], "")] += count
	}
	return sums
}

func TestATokenAddsTheNamesThatItSees(t *testing.T) {
	d := troubledFleet(t)
	d.send(`PUT /v1/addressPools/dmz {'ranges':['198.51.100.0/28'],'clusters':['prod']}`, `POST /v1/addressPools/dmz:pause {}`)
	d.restartWith(nil) // or the metrics may repeat their last counts
	for grants, c := range map[string]struct{ has, lacks string }{
		`'viewer'`: {has: `muster_machine_pool_members{cluster="prod",pool="gpu",state="failed"} 1
			muster_cluster_machines{cluster="prod",maintenance="false",node="notReady"} 1
			muster_cluster_installations{cluster="prod",state="installing"} 2
			muster_address_pool_addresses{family="IPv4",pool="lan",state="reserved"} 2`},
		`'viewer:edge'`: {has: `muster_cluster_attention{cluster="edge",kind="machinePoolPaused",pool="far"} 1
			muster_cluster_attention{cluster="",kind="addressPoolPaused",pool="lan"} 1`, lacks: `"prod" "gpu" "cpu" "dmz"`},
		`'editor:prod','backup'`: {has: `muster_address_pool_addresses{family="IPv4",pool="dmz",state="reserved"} 0`, lacks: `"edge" "far"`},
	} {
		metrics := string(d.with(`'grants':[` + grants + `]`).send("GET /metrics"))
		for series := range strings.Lines(c.has) {
			if !strings.Contains(metrics, strings.TrimSpace(series)+"\n") {
				t.Errorf("%s lacks %s", grants, series)
			}
		}
		for name := range strings.FieldsSeq(c.lacks) {
			if strings.Contains(metrics, name) {
				t.Errorf("%s is told of %s", grants, name)
			}
		}
		if diff := cmp.Diff(d.sums(metrics, "muster_"), d.sums(metrics, "muster_cluster_")); diff != "" {
			t.Errorf("%s (-totals +by cluster):\n%s", grants, diff)
		}
	}
}
