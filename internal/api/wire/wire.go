// Package wire has helpers for the API's messages that both the daemon and its clients use. They split large
// imports, and state limits.
package wire

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// APILevel rises with each release whose clients need its daemon.
const APILevel = 3

// The limits on one ReportNodesRequest, which a shim must keep. Those on texts are in bytes.
const (
	MaxReportedNodes      = 500 // changed and deleted ones together
	MaxReportedIPs        = 8
	MaxReportedMessage    = 1024
	MaxReportedProviderID = 512
	MaxReportedWord       = 128 // any other text
)

// The limits on a Service's facts. A shim sends one entry more than these, to show that there are too many.
const (
	MaxServiceAddresses = 32   // in its status, and in its requests
	MaxSharedPorts      = 1000 // a Service with more cannot share its address
)

// MaxRecordBytes is the limit on one record of an import, which must fit in one message.
const MaxRecordBytes = 1 << 20

// ImportOptions returns a copy of an import request with only its options, and none of its records.
func ImportOptions(req *musterv1.ImportInstancesRequest) *musterv1.ImportInstancesRequest {
	options := new(musterv1.ImportInstancesRequest)
	req.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if field.Message() == nil {
			options.ProtoReflect().Set(field, value)
		}
		return true
	})
	return options
}

// SplitImport splits an import request into the messages of a stream. The first has the options, and the others have
// the records. It returns an error if a record is larger than MaxRecordBytes.
func SplitImport(req *musterv1.ImportInstancesRequest) ([]*musterv1.ImportInstancesRequest, error) {
	const partBytes, framingBytes = 256 << 10, 4
	var bad refusal.Fields
	parts := []*musterv1.ImportInstancesRequest{ImportOptions(req)}
	size := partBytes
	partFor := func(m interface{ SizeVT() int }, location, list string, i int) *musterv1.ImportInstancesRequest {
		recordBytes := m.SizeVT() + framingBytes
		if recordBytes > MaxRecordBytes {
			bad.Add(cmp.Or(location, fmt.Sprintf("%s[%d]", list, i)),
				"is over the limit of %d MiB for one record; shorten it", MaxRecordBytes>>20)
		}
		if size+recordBytes > partBytes {
			parts, size = append(parts, new(musterv1.ImportInstancesRequest)), 0
		}
		size += recordBytes
		return parts[len(parts)-1]
	}
	for i, in := range req.Instances {
		part := partFor(in, "", "instances", i)
		part.Instances = append(part.Instances, in)
	}
	for i, row := range req.Rows {
		part := partFor(row, row.GetLocation(), "rows", i)
		part.Rows = append(part.Rows, row)
	}
	return parts, bad.Err(refusal.Invalid)
}
