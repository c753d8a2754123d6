package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Keys that have no character, as WebDriver writes them.
const (
	backspaceKey = "\ue003"
	tabKey       = "\ue004"
	enterKey     = "\ue007"
)

// openTab gives the test a tab that shares no cookie with another test's.
func (b *browser) openTab() {
	var profile struct{ UserContext string }
	must(b, b.driver.call("browser.createUserContext", object{"acceptInsecureCerts": true}, &profile))
	b.Cleanup(func() {
		must(b, b.driver.call("browser.removeUserContext", object{"userContext": profile.UserContext}, nil))
	})
	var tab struct{ Context string }
	must(b, b.driver.call("browsingContext.create", object{"type": "tab", "userContext": profile.UserContext}, &tab))
	b.tab = tab.Context
	b.resize(1280)
}

// command sends a command about the tab.
func (b *browser) command(method string, params object, result any) {
	b.Helper()
	params["context"] = b.tab
	must(b, b.driver.call(method, params, result))
}

func (b *browser) resize(width int) {
	b.Helper()
	b.command("browsingContext.setViewport", object{"viewport": object{"width": width, "height": 900}}, nil)
}

// navigate also takes the address of a page that goes on to another by itself, as a link for signing in does.
func (b *browser) navigate(url string) {
	b.Helper()
	b.leave(func() {
		_, err := evaluate[bool](b, `(url) => void setTimeout(() => location.assign(url))`, url)
		must(b, err)
	})
}

func (b *browser) open(path string) {
	b.Helper()
	b.command("browsingContext.navigate", object{"url": b.daemon.URL() + path, "wait": "complete"}, nil)
}

// leave does what leads to another page, and waits for that page.
func (b *browser) leave(step func()) {
	b.Helper()
	b.pagesLeft++ // a page that Back restores still has its old number
	b.await(`(number) => window.leftAs = number`, b.pagesLeft)
	step()
	b.await(`(number) => window.leftAs != number`, b.pagesLeft)
}

// back presses the browser's Back button.
func (b *browser) back() {
	b.Helper()
	b.leave(func() { b.command("browsingContext.traverseHistory", object{"delta": -1}, nil) })
}

// reload presses the browser's Reload button.
func (b *browser) reload() {
	b.Helper()
	b.leave(func() { b.command("browsingContext.reload", object{}, nil) })
}

// sendKeys presses keys, wherever the focus is.
func (b *browser) sendKeys(keys string) {
	b.Helper()
	var actions []object
	for _, key := range keys {
		value := string(key)
		if key == '\n' {
			value = enterKey
		}
		actions = append(actions, object{"type": "keyDown", "value": value}, object{"type": "keyUp", "value": value})
	}
	b.command("input.performActions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": actions}}}, nil)
}

// A remoteValue is what a script has returned: a text, or an element.
type remoteValue struct{ Value, SharedID json.RawMessage }

func (b *browser) runScript(script string) (remoteValue, error) {
	var outcome struct {
		Result           remoteValue
		ExceptionDetails struct{ Text string }
	}
	params := object{"expression": script, "target": object{"context": b.tab}, "awaitPromise": true}
	err := b.driver.call("script.evaluate", params, &outcome)
	if outcome.ExceptionDetails.Text != "" {
		err = errors.New(outcome.ExceptionDetails.Text)
	}
	return outcome.Result, err
}

// evaluate calls a function in the page.
func evaluate[T any](b *browser, function string, args ...any) (result T, err error) {
	list, _ := json.Marshal(append([]any{}, args...))
	returned, err := b.runScript(fmt.Sprintf("(async () => JSON.stringify(await (%s)(...%s) ?? null))()", function, list))
	if err != nil {
		return result, err
	}
	var encoded string
	if err := json.Unmarshal(returned.Value, &encoded); err != nil {
		return result, err
	}
	err = json.Unmarshal([]byte(encoded), &result)
	return result, err
}

// attach chooses a file in the page's file input.
func (b *browser) attach(name, content string) {
	b.Helper()
	path := filepath.Join(b.TempDir(), name)
	must(b, os.WriteFile(path, []byte(content), 0o644))
	input, err := b.runScript(`document.querySelector("[type=file]")`)
	must(b, err)
	b.command("input.setFiles", object{"element": object{"sharedId": input.SharedID}, "files": []string{path}}, nil)
}

// picture returns the whole page as a PNG file.
func (b *browser) picture() []byte {
	b.Helper()
	var screenshot struct{ Data []byte }
	b.command("browsingContext.captureScreenshot", object{"origin": "document"}, &screenshot)
	return screenshot.Data
}
