package machine

import (
	"fmt"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/fleet/fields"
)

func (d *description) installLines() (lines []string) {
	install := d.record.Install
	if !fields.UsesBootData(install) || install.SinceTime == nil { // only an active machine has a state
		return nil
	}
	lines = append(lines, fmt.Sprintf("%s, since %s", output.EnumText(install.State), output.Ago(install.SinceTime)))
	if install.Problem != "" {
		lines = append(lines, install.Problem)
	}
	return lines
}

func (d *description) bootRequestLines() []string {
	rows := [][]string{{"TIME", "FILE", "ANSWER"}}
	for _, r := range d.record.Install.GetRequests() {
		rows = append(rows, []string{output.TimeText(r.Time), r.File, r.Answer})
	}
	if len(rows) == 1 {
		return nil
	}
	return append([]string{"", "Boot requests:"}, output.TableLines(rows)...)
}
