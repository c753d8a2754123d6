package autoscaler

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/cloudconfig"
)

func TestAnUnsafeOrUselessSettingIsRefused(t *testing.T) {
	for file, want := range map[string]string{
		"{cluster: a}": "<nil>",
		"{cluster: a, autoscaler: {listen: 'unix:/run/s'}}":                                  "<nil>",
		"{cluster: a, autoscaler: {listen: '127.0.0.1:7442'}}":                               "a port needs certFile",
		"{cluster: a, autoscaler: {listen: ':1', certFile: a, keyFile: a, clientCAFile: a}}": "autoscaler.certFile",
		"{cluster: a, autoscaler: {listen: /run/s}}":                                         "use unix:PATH or HOST:PORT",
		"{cluster: a, autoscaler: {listen: 'unix:s'}}":                                       "no absolute path",
		"{cluster: a, autoscaler: {listen: 'unix:/run/s', certFile: a}}":                     "has no TLS",
		"{cluster: a, autoscaler: {certFile: a}}":                                            "autoscaler.listen",
		"{autoscaler: {listen: 'unix:/run/s'}}":                                              "needs the key cluster",
		"{cluster: a, autoscaler: {listen: 'unix:/run/s'}, deletion: {enabled: false}}":      "needs deletion.enabled",
	} {
		config, err := cloudconfig.Parse([]byte(file), nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(Check(config)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}
