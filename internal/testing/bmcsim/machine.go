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
	Button      = "PushPowerButton"
)

// A Machine is the computer behind a simulated BMC. It is safe for concurrent use.
type Machine struct {
	UUID string

	mu       sync.Mutex
	on       bool
	commands []string
	ignored  []string
	observer func(command string)
	// override is for the next start, and lastBoot is the one that the last start used.
	override, lastBoot Override
}

// An Override says what a machine boots from instead of its usual device, in Redfish's words.
type Override struct {
	Target  string `json:"BootSourceOverrideTarget"`
	Enabled string `json:"BootSourceOverrideEnabled"`
	Mode    string `json:"BootSourceOverrideMode"`
}

// NoOverride is what a new machine has.
var NoOverride = Override{"None", "Disabled", "UEFI"}

// Override returns the setting for the next start.
func (m *Machine) Override() Override {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.override
}

// SetOverride changes the setting for the next start.
func (m *Machine) SetOverride(override Override) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.override = override
}

// LastBoot returns the setting with which a command last started the machine.
func (m *Machine) LastBoot() Override {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastBoot
}

// NewMachine returns a machine that obeys each command at once.
func NewMachine(uuid string, on bool) *Machine {
	return &Machine{UUID: uuid, on: on, override: NoOverride}
}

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
	if command == NetworkBoot || slices.Contains(m.ignored, command) {
		return
	}
	starts := !m.on && (command == On || command == Button)
	m.on = starts || command == On
	if starts {
		m.lastBoot = m.override
	}
	if starts && m.override.Enabled == "Once" {
		m.override.Target, m.override.Enabled = NoOverride.Target, NoOverride.Enabled
	}
}

// receiveOverride takes a setting from the BMC. Only one for the network counts as a command.
func (m *Machine) receiveOverride(override Override) {
	if override.Target == NetworkBoot {
		m.receive(NetworkBoot)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains(m.ignored, override.Target) {
		m.override = override
	}
}
