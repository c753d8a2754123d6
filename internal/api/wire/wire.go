// Package wire has helpers for the API's messages that both the daemon and its clients use. They split large
// imports, and state limits.
package wire

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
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

// Options returns a copy of the request of an import or an apply with only its options, and none of its records.
func Options[M proto.Message](req M) M {
	options := req.ProtoReflect().New()
	for field, value := range req.ProtoReflect().Range {
		if field.Message() == nil {
			options.Set(field, value)
		}
	}
	return options.Interface().(M)
}

// Split splits such a request into the messages of a stream. The first has the options, and the others have
// the records. It returns an error if a record is larger than MaxRecordBytes.
func Split[M proto.Message](req M) ([]M, error) {
	const partBytes, framingBytes = 256 << 10, 4
	var bad refusal.Fields
	parts, size := []M{Options(req)}, partBytes
	whole := req.ProtoReflect()
	for n := range whole.Descriptor().Fields().Len() {
		field := whole.Descriptor().Fields().Get(n)
		if field.Message() == nil {
			continue
		}
		for i, list := 0, whole.Get(field).List(); i < list.Len(); i++ {
			record := list.Get(i).Message().Interface()
			recordBytes := Size(record) + framingBytes
			if recordBytes > MaxRecordBytes {
				location := fmt.Sprintf("%s[%d]", field.JSONName(), i)
				if r, ok := record.(interface{ GetLocation() string }); ok {
					location = cmp.Or(r.GetLocation(), location)
				}
				bad.Add(location, "is over the limit of %d MiB for one record; shorten it", MaxRecordBytes>>20)
			}
			if size+recordBytes > partBytes {
				parts, size = append(parts, whole.New().Interface().(M)), 0
			}
			size += recordBytes
			parts[len(parts)-1].ProtoReflect().Mutable(field).List().Append(list.Get(i))
		}
	}
	return parts, bad.Err(refusal.Invalid)
}
