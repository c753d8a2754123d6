package services

import (
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/rpc"
)

// The roles that include another.
var (
	editors = []string{auth.Admin, auth.Operator, auth.Provisioner, auth.Deployer, auth.Editor}
	viewers = slices.Concat(editors, []string{auth.Viewer, auth.Auditor})
)

// The access rules.
var (
	viewer      = gate.Rule{Roles: viewers}
	viewerOrCCM = gate.Rule{Roles: slices.Concat(viewers, []string{auth.CCM})}
	anyToken    = gate.Rule{Roles: auth.Roles, TakesPass: true}
	ccm         = gate.Rule{Roles: []string{auth.Admin, auth.CCM}}
	editor      = gate.Rule{Roles: editors, Audited: true}
	enroller    = gate.Rule{Roles: slices.Concat(editors, []string{auth.Enroll}), TakesPass: true, Audited: true}
	operator    = gate.Rule{Roles: []string{auth.Admin, auth.Operator}, Audited: true}
	installer   = gate.Rule{Roles: []string{auth.Admin, auth.Operator, auth.Provisioner}, Audited: true}
	rollRunner  = gate.Rule{Roles: operator.Roles} // it calls every second, and what it changes is in the change log
	ccmAudited  = gate.Rule{Roles: ccm.Roles, Audited: true}
	signIn      = gate.Rule{Roles: viewers, Audited: true}
	auditor     = gate.Rule{Roles: []string{auth.Admin, auth.Auditor}}
	deployer    = gate.Rule{Roles: []string{auth.Admin, auth.Deployer}, Audited: true}
	provisioner = gate.Rule{Roles: []string{auth.Admin, auth.Provisioner}, Audited: true}
	backupTaker = gate.Rule{Roles: []string{auth.Admin, auth.Backup}, Audited: true}
	admin       = gate.Rule{Roles: []string{auth.Admin}, Audited: true}

	editorOrPreview   = gate.Rule{Roles: editors, PreviewRoles: viewers, Audited: true}
	deployerOrPreview = gate.Rule{Roles: deployer.Roles, PreviewRoles: viewers, Audited: true}

	// These are for boot profiles and subnets. A profile's files may hold secrets, so each read of them is logged, and an
	// auditor gets only the list.
	bootSettings     = gate.Rule{Roles: []string{auth.Admin, auth.Provisioner, auth.Deployer}, Audited: true}
	bootProfileWrite = gate.Rule{Roles: bootSettings.Roles, Audited: true, MayHoldSecrets: true}
	bootSettingsRead = gate.Rule{Roles: slices.Concat(bootSettings.Roles, []string{auth.Auditor})}

	tokenRead = gate.Rule{Roles: []string{auth.Admin, auth.Provisioner, auth.Auditor}}

	anyCaller     = gate.Rule{Roles: auth.Roles}
	signOut       = gate.Rule{Roles: auth.Roles, Audited: true}
	publicAudited = gate.Rule{Public: true, Audited: true}

	// Console is the rule for opening the console. Each of its actions then passes the gate with the rule of its RPC.
	Console = viewer
	// Metrics is the rule for the series that name clusters and pools.
	Metrics = viewer
	// BootData is the rule of the boot listener.
	BootData = gate.Rule{Roles: []string{auth.Admin, auth.Boot}, Audited: true}
)

// IsForShim reports whether only a shim has a use for an RPC. The OpenAPI document leaves those out.
func IsForShim(m rpc.Method) bool { return slices.Equal(m.Rule.Roles, ccm.Roles) }
