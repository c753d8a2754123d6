package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/testing/samplefleet"
)

// A prometheus is a real one. It scrapes the sample fleet as the job "named" with a viewer's token, and as "public"
// without one. Each job has the daemon twice, as if it were two replicas.
type prometheus struct {
	*world
	url string
}

func withPrometheus(t *testing.T) prometheus {
	program, err := exec.LookPath("prometheus")
	if err != nil {
		must(t, fmt.Errorf("prometheus %w", rig.ErrMissing))
	}
	w := bare(t)
	w.writeFile("bmc.yaml", samplefleet.BMCCredentials)
	w.daemon = w.rig.NewDaemon("--bmc-credentials", "bmc.yaml")
	must(t, w.daemon.Start(t.Context()))
	admin, err := w.daemon.Client()
	must(t, err)
	t.Cleanup(func() { admin.Close() })
	fleet, err := samplefleet.Fill(t.Context(), admin, t)
	must(t, err)
	go fleet.KeepReporting(t.Context())
	w.shell(`printf 'name,cluster\nfrom-a-sheet,web\n' | muster import - --source sheet
		muster token create prometheus --role viewer > prometheus.token`)

	job := fmt.Sprintf(`scheme: https, tls_config: {ca_file: %q, server_name: muster.internal},
    static_configs: [{targets: [%[2]q], labels: {instance: a}}, {targets: [%[2]q], labels: {instance: b}}]`, w.daemon.CAFile(), w.daemon.HTTPAddr)
	w.writeFile("prometheus.yaml", fmt.Sprintf(`global: {scrape_interval: 2s}
scrape_configs:
  - {job_name: public, %s}
  - {job_name: named, %[1]s, authorization: {credentials_file: prometheus.token}}`, job))
	address := rig.FreeAddress()
	_, err = w.rig.Start(program, "--config.file", "prometheus.yaml", "--storage.tsdb.path", "tsdb", "--web.listen-address", address)
	must(t, err)
	return prometheus{w, "http://" + address}
}

// query returns the results in order, each as "CLUSTER=VALUE".
func (p prometheus) query(expr string) (results []string, _ error) {
	body, err := rig.Fetch(p.Context(), http.DefaultClient, "GET", p.url+"/api/v1/query?query="+url.QueryEscape(expr), "")
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any
			}
		}
	}
	err = json.Unmarshal([]byte(body), &answer)
	for _, r := range answer.Data.Result {
		results = append(results, fmt.Sprintf("%s=%s", r.Metric["cluster"], r.Value[1]))
	}
	slices.Sort(results)
	return results, err
}

// awaitResults waits until a query has exactly these results. If none are given, any number will do.
func (p prometheus) awaitResults(expr string, want ...string) {
	p.Helper()
	p.await(func() error {
		got, err := p.query(expr)
		isNumber := func(result string) bool { return !strings.HasSuffix(result, "NaN") }
		if err == nil && (!slices.ContainsFunc(got, isNumber) || want != nil && !slices.Equal(got, want)) {
			err = fmt.Errorf("%s returns %q, want %q", expr, got, want)
		}
		return err
	})
}

// rendered decodes what one template of the chart gives.
func (w *world) rendered(template, values string, into any) {
	w.Helper()
	text, err := w.render(values, "-s templates/"+template)
	must(w, err)
	must(w, yaml.Unmarshal([]byte(text), into))
}

// dashboardQueries returns the queries of the panels and variables, by title.
func (w *world) dashboardQueries() map[string]string {
	var configMap v1.ConfigMap
	w.rendered("dashboard.yaml", "dashboard: {enabled: true}", &configMap)
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	must(w, json.Unmarshal([]byte(configMap.Data["muster.json"]), &dashboard))
	queries := map[string]string{}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			// This is Grafana's label_values in PromQL: the series that have the label.
			labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
			queries[variable.Name] = labelValues.ReplaceAllString(variable.Query, `count by ($2) ($1) unless on ($2) vector(0)`)
		}
	}
	for _, panel := range dashboard.Panels {
		for i, target := range panel.Targets {
			queries[panel.Title+strings.Repeat("+", i)] = target.Expr
		}
	}
	return queries
}

// daemonAlerts returns the expressions of the daemon's alerts in the chart, by name.
func (w *world) daemonAlerts() map[string]string {
	var resource struct {
		Spec struct {
			Groups []struct {
				Name  string
				Rules []struct{ Alert, Expr string }
			}
		}
	}
	w.rendered("alerts.yaml", "alerts: {enabled: true}", &resource)
	alerts := map[string]string{}
	for _, group := range resource.Spec.Groups {
		for _, rule := range group.Rules {
			if group.Name == "muster-daemon" {
				alerts[rule.Alert] = rule.Expr
			}
		}
	}
	return alerts
}

func TestEachQueryOfTheDashboardAndTheAlertsReturnsData(t *testing.T) {
	t.Parallel()
	p := withPrometheus(t)

	panels := p.dashboardQueries()
	variables := strings.NewReplacer("$job", "named", "$cluster", ".*", "$__rate_interval", "1m")
	for _, expr := range panels {
		p.awaitResults(variables.Replace(expr))
	}
	p.awaitResults("count(muster_store_revision)", "=4")
	p.awaitResults(variables.Replace(panels["Ready"]), "=391")
	p.awaitResults(variables.Replace(panels["In maintenance"]), "batch=4", "edge=0", "web=0")

	alerts := p.daemonAlerts()
	for _, expr := range alerts {
		for _, selector := range regexp.MustCompile(`muster_\w+(\{[^}]*\})?`).FindAllString(expr, -1) {
			p.awaitResults(selector)
		}
		_, err := p.query(expr)
		must(t, err)
	}
	for job, want := range map[string][]string{"public": {"=3"}, "named": {"batch=1", "web=2"}} {
		p.awaitResults(fmt.Sprintf("(%s) and on (job) up{job=%q}", alerts["MusterNodesNotReady"], job), want...)
	}
}
