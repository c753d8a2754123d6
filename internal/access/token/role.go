package token

// These are the roles that a token can have. The server decides which methods each role may call.
const (
	Admin  = "admin"
	Editor = "editor"
	Viewer = "viewer"
	CCM    = "ccm"
	Enroll = "enroll"
	Boot   = "boot"
)

// Roles lists every role.
var Roles = []string{Admin, Editor, Viewer, CCM, Enroll, Boot}
