package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func TestAGeneratedClientRegistersAndEditsAMachine(t *testing.T) {
	t.Parallel()
	generator, err := rig.Tool("client-generator/node_modules/.bin/openapi")
	must(t, err)
	w := withDaemon(t)
	w.writeFile("openapi.json", w.rest("GET", "/openapi.json", ""))
	w.writeFile("hook.token", w.run("token", "create", "hook", "--role", "editor"))
	w.writeFile("hook.js", w.read("testdata/generated-client/hook.js"))
	w.shell(fmt.Sprintf(`PATH=%q:$PATH
		openapi --input openapi.json --output api --useOptions
		esbuild hook.js --bundle --platform=node --format=esm --outfile=hook.mjs
		NODE_EXTRA_CA_CERTS=%q node hook.mjs %s hook.token`, filepath.Dir(generator), w.daemon.CAFile(), w.daemon.URL()))

	if stored := w.run("get", "n1", "-o", "json"); !strings.Contains(stored, `"only"`) || !strings.Contains(stored, "192.0.2.7") {
		t.Errorf("the hook has left:\n%s", stored)
	}
}
