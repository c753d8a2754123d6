package console

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// An object is a command's parameters.
type object = map[string]any

// A driver controls one running browser with WebDriver BiDi, one command at a time.
type driver struct {
	socket *websocket.Conn
	lastID int
}

// launchers start a browser that listens on a port of loopback, and return the capabilities to ask it for.
// Neither browser can look up a name, so no background service reaches its server. Chromium still asks the kernel
// whether IPv6 has a route, by connecting a UDP socket on which it sends nothing.
var launchers = map[string]func(r *rig.Rig, port string) (*rig.Process, object, error){
	"chromium": launchChromium,
	"firefox":  launchFirefox,
}

// findProgram returns the first of some programs that is installed.
func findProgram(names ...string) (string, error) {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s %w; install your distribution's package", names[0], rig.ErrMissing)
}

func launchChromium(r *rig.Rig, port string) (*rig.Process, object, error) {
	chromium, err := findProgram("chromium")
	if err != nil {
		return nil, nil, err
	}
	chromedriver, err := findProgram("chromedriver")
	if err != nil {
		return nil, nil, err
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-dev-shm-usage", "--user-data-dir=" + filepath.Join(r.Dir, "profile"),
		"--remote-debugging-pipe", // so that it ends with its driver
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 { // it does not start as root otherwise
		args = append(args, "--no-sandbox")
	}
	process, err := r.Start(chromedriver, "--port="+port)
	return process, object{"goog:chromeOptions": object{"binary": chromium, "args": args}}, err
}

const firefoxPreferences = `
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("dom.push.connection.enabled", false);
user_pref("app.normandy.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("media.gmp-manager.updateEnabled", false);
user_pref("browser.newtabpage.enabled", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
`

func launchFirefox(r *rig.Rig, port string) (*rig.Process, object, error) {
	firefox, err := findProgram("firefox", "firefox-esr")
	if err != nil {
		return nil, nil, err
	}
	if err := os.WriteFile(filepath.Join(r.Dir, "user.js"), []byte(firefoxPreferences), 0o644); err != nil {
		return nil, nil, err
	}
	process, err := r.Start(firefox, "--headless", "--no-remote", "--profile", r.Dir, "--remote-debugging-port", port)
	return process, object{}, err
}

func startDriver(r *rig.Rig, name string) (*driver, error) {
	launch := launchers[name]
	if launch == nil {
		return nil, fmt.Errorf("-browsers: %q is neither chromium nor firefox", name)
	}
	address := rig.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	process, capabilities, err := launch(r, port)
	if err != nil {
		return nil, err
	}
	d := new(driver)
	err = process.Await(context.Background(), func() (err error) {
		d.socket, _, err = new(websocket.Dialer).Dial("ws://"+address+"/session", nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	capabilities["acceptInsecureCerts"] = true
	return d, d.call("session.new", object{"capabilities": object{"alwaysMatch": capabilities}}, nil)
}

// call sends a command, and decodes its result unless that is nil.
func (d *driver) call(method string, params object, result any) error {
	d.lastID++
	if err := d.socket.WriteJSON(object{"id": d.lastID, "method": method, "params": params}); err != nil {
		return err
	}
	if err := d.socket.SetReadDeadline(time.Now().Add(2 * *patience)); err != nil {
		return err
	}
	var answer struct {
		Error, Message string
		Result         json.RawMessage
	}
	if err := d.socket.ReadJSON(&answer); err != nil { // it is not an event, since nothing subscribes to any
		return fmt.Errorf("%s: %w", method, err)
	}
	switch {
	case answer.Error != "":
		return fmt.Errorf("%s: %s: %s", method, answer.Error, strings.TrimSpace(answer.Message))
	case result == nil:
		return nil
	default:
		return json.Unmarshal(answer.Result, result)
	}
}
