package roll

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type result = musterv1.AdvanceRollRequest_Result

// commands are the runs of the user's command. muster never ends one, because it may be writing firmware.
type commands struct {
	// started has each machine's id. The daemon repeats its request until it has the result.
	started map[string]bool
	// running counts those whose results have not been collected.
	running int
	results chan *result
}

func (r *runner) startCommands(roll *musterv1.Roll) {
	c := &r.commands
	if c.started == nil {
		c.started, c.results = map[string]bool{}, make(chan *result)
	}
	for _, m := range roll.Machines {
		if m.RunNow == nil || c.started[m.Id] || len(r.command) == 0 {
			continue
		}
		c.started[m.Id] = true
		c.running++
		process := exec.Command(r.command[0], r.command[1:]...)
		process.Env = environment(roll.Name, m.RunNow)
		process.Stdout, process.Stderr = os.Stderr, os.Stderr // not a pipe, which would break if muster ended first
		process.SysProcAttr = withoutTerminal()
		go func() {
			outcome := &result{Id: m.Id}
			if err := process.Run(); err != nil {
				outcome.Failure = err.Error()
			}
			c.results <- outcome
		}()
	}
}

// collect returns the results of the commands that have ended since it was last called.
func (c *commands) collect() (ended []*result) {
	for {
		select {
		case outcome := <-c.results:
			ended = append(ended, outcome)
			c.running--
		default:
			return ended
		}
	}
}

// awaitCommands is for a runner that can no longer tell the daemon their results.
func (r *runner) awaitCommands() {
	if r.commands.running > 0 {
		r.Note(fmt.Sprintf("Waiting for %s to end.", words.Count(r.commands.running, "command")))
	}
	for ; r.commands.running > 0; r.commands.running-- {
		<-r.commands.results
	}
}

// environment leaves out MUSTER_TOKEN. The command may be a vendor's tool, and that token can switch off the fleet.
func environment(roll string, in *musterv1.Instance) []string {
	var ip string
	if at := slices.IndexFunc(in.Addresses, func(a *musterv1.Address) bool { return a.Type == "InternalIP" }); at >= 0 {
		ip = in.Addresses[at].Address
	}
	isToken := func(variable string) bool { return strings.HasPrefix(variable, settings.EnvName("token")+"=") }
	return append(slices.DeleteFunc(os.Environ(), isToken),
		"MUSTER_ROLL="+roll, "MUSTER_ID="+in.Id, "MUSTER_NAME="+in.Name, "MUSTER_NODE="+in.Node.GetName(), "MUSTER_IP="+ip,
		"MUSTER_BMC="+in.Bmc.GetUrl(), "MUSTER_CLUSTER="+in.Cluster, "MUSTER_ZONE="+in.Zone, "MUSTER_RACK="+in.Rack)
}
