package fields_test

import (
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A field that is added to the API must be added to the history too.
func TestDiffCoversEveryField(t *testing.T) {
	full := fleettest.Parse(t, new(musterv1.Instance), `{'name':'a','aliases':['a'],'cluster':'a','region':'a','zone':'a','rack':'a','instanceType':'a',
		'addresses':[{'address':'a'}],'hardware':{'serial':'a'},'labels':{'a':'a'},'taints':[{'key':'a'}],'providerId':'a','bmc':{'url':'a'},
		'bootProfile':'a','source':'a','state':'ACTIVE','power':{'state':'ON'},
		'notes':'a','rackUnit':1,'externalId':'a','maintenance':{},'pool':'a','variables':{'a':'a'},'network':{'bondMode':'a'}}`)
	covered := map[string]bool{"id": true, "etag": true, "createTime": true, "updateTime": true, "retireTime": true, "node": true, "nodeStatus": true, "poolStatus": true, "warning": true,
		"warnings": true, "impact": true, "sourceFields": true, "install": true}
	for _, change := range fields.Diff(new(musterv1.Instance), full) {
		covered[strings.Split(change.Field, ".")[0]] = true
	}
	fields := full.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); !covered[field.JSONName()] {
			t.Errorf("Diff ignores %s", field.JSONName())
		}
	}
}
