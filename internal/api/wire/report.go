package wire

// The limits on one ReportNodesRequest, which a shim must keep. Those on texts are in bytes.
const (
	MaxReportedNodes      = 500 // changed and deleted ones together
	MaxReportedIPs        = 8
	MaxReportedMessage    = 1024
	MaxReportedProviderID = 512
	MaxReportedWord       = 128 // any other text
)
