package token

// The roles. What each may call is decided by the server's gate.
const (
	Admin  = "admin"
	Editor = "editor"
	Viewer = "viewer"
	CCM    = "ccm"
	Enroll = "enroll"
	Boot   = "boot"
)

// Roles lists them all.
var Roles = []string{Admin, Editor, Viewer, CCM, Enroll, Boot}
