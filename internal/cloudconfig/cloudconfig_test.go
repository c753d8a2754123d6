package cloudconfig

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/nodeplan"
)

func TestOmittedKeysKeepTheirDefaultsAndTextStaysAsTyped(t *testing.T) {
	got, err := Parse([]byte("---\nservers: [a:1]\ncluster: no\ntoken: 0123\n"), []byte(`{"deletion": {"after": "1h"}}`))
	want := Default()
	want.Connection = client.Config{Servers: []string{"a:1"}, Token: "0123"}
	want.Settings.Cluster, want.Settings.Deletion.After = "no", time.Hour
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestExtraKeysOverrideNothing(t *testing.T) {
	for extra, want := range map[string]string{
		"cluster: b":  "cluster: is both in the file and in --cloud-config-extra",
		"adopt: true": "adopt: is not a setting",
		"adoptNodes":  "--cloud-config-extra: must be YAML keys",
	} {
		if _, err := Parse([]byte("cluster: a"), []byte(extra)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", extra, err, want)
		}
	}
}

func TestEveryProblemNamesItsKey(t *testing.T) {
	for file, want := range map[string]string{
		"":                                   "holds 0 YAML documents",
		"cluster: a\n---\ncluster: b":        "holds 2 YAML documents",
		"- a":                                "the file: line 1 must be keys",
		"clustr: a\nadoptnodes: true":        "clustr: is not a setting; did you mean \"cluster\"?\nadoptnodes: is not a setting; did you mean \"adoptNodes\"?",
		"cluster: a\ncluster: b":             "cluster: is given twice",
		"deletion:\n  enabled:":              "deletion.enabled: line 2 has no value",
		"deletion: false":                    "deletion: line 1 must be keys",
		"deletion: {after: 15}":              "deletion.after: line 1 must be a duration with its unit",
		"deletion: {maxNodes: 0.5}":          "deletion.maxNodes",
		"joinTokens: {distribution: rke}":    "neither kubeadm nor k3s",
		"joinTokens: {distribution: k3s}":    "joinTokens.endpoint: k3s does not",
		"joinTokens: {endpoint: https://a}":  "is not HOST:PORT",
		"servers: a:1":                       "servers: line 1 must be a list",
		"deletion: {maxNodes: 0, per: 0s}":   "deletion.maxNodes: must be at least 1; to delete nothing, set deletion.enabled to false\ndeletion.per:",
		"cluster: prod.":                     "cannot be any record's cluster",
		"ipFamilies: []":                     "ipFamilies: is empty",
		"trustedNodeCIDRs: [192.0.2.1]":      "trustedNodeCIDRs[0]:",
		"servers: ['http://a']":              "servers[0]:",
		"servers: [a]\nca: x\ncaFile: y":     "ca: cannot be set together with caFile",
		"{plaintext: true, tokenFile: file}": "plaintext:",
	} {
		config, err := Parse([]byte(file), nil)
		if err == nil {
			_, err = nodeplan.NewPlanner(config.Settings)
			err = errors.Join(err, config.Connection.Validate(), config.JoinTokens.Check())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", file, err, want)
		}
	}
}
