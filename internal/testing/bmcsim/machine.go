package bmcsim

import (
	"slices"
	"sync"
)

// The commands that a Machine can receive. They are Redfish's words, whichever protocol carried them.
const (
	On          = "On"
	Shutdown    = "GracefulShutdown"
	Off         = "ForceOff"
	NetworkBoot = "Pxe"
)

// A Machine is the computer behind a simulated BMC. It is safe for concurrent use.
type Machine struct {
	UUID string

	mu       sync.Mutex
	on       bool
	commands []string
	ignored  []string
	observer func(command string)
}

// NewMachine returns a machine that obeys each command at once.
func NewMachine(uuid string, on bool) *Machine { return &Machine{UUID: uuid, on: on} }

// IsOn reports whether the machine has power.
func (m *Machine) IsOn() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.on
}

// SetPower switches the machine, as its button would.
func (m *Machine) SetPower(on bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.on = on
}

// Ignore sets the commands that the BMC accepts, and that then have no effect.
func (m *Machine) Ignore(commands ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ignored = commands
}

// Observe sets a function to call with each command, before the command takes effect and before the BMC answers.
func (m *Machine) Observe(observer func(command string)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.observer = observer
}

// Commands returns all that have reached the machine.
func (m *Machine) Commands() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.commands)
}

func (m *Machine) receive(command string) {
	m.mu.Lock()
	observer := m.observer
	m.mu.Unlock()
	if observer != nil {
		observer(command)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.commands = append(m.commands, command)
	if command != NetworkBoot && !slices.Contains(m.ignored, command) {
		m.on = command == On
	}
}
