package server

import (
	"io"
	"reflect"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/apijson"
	"github.com/muster-ccm/muster/internal/refusal"
	"github.com/muster-ccm/muster/internal/token"
)

// codec writes every field, so that scripts need not guess at defaults, and reads strictly.
var codec = jsonCodec{&runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{EmitUnpopulated: true}}}

type jsonCodec struct{ *runtime.JSONPb }

// Marshal ends a response with a newline, for terminals. The gateway delimits a stream itself.
func (c jsonCodec) Marshal(v any) ([]byte, error) {
	data, err := c.JSONPb.Marshal(v)
	if _, whole := v.(proto.Message); whole {
		data = append(data, '\n')
	}
	return data, err
}

func (jsonCodec) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(v any) error {
		data, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		if len(data) == 0 {
			return io.EOF
		}
		// When the body is one field of the request, v points to that field.
		if target := reflect.ValueOf(v).Elem(); target.Kind() == reflect.Pointer {
			target.Set(reflect.New(target.Type().Elem()))
			v = target.Interface()
		}
		return apijson.Unmarshal(data, v.(proto.Message))
	})
}

// restoreFields gives a decoder's refusal its list of fields back. The generated
// gateway keeps only the message, which has a line for each.
func restoreFields(err error) error {
	st := toStatus(err)
	if st.Code() != codes.InvalidArgument || len(st.Details()) > 0 {
		return err
	}
	var fields refusal.Fields
	for line := range strings.SplitSeq(st.Message(), "\n") {
		if path, problem, ok := strings.Cut(line, ": "); ok {
			fields.Add(path, "%s", problem)
		}
	}
	return withFields(status.New(st.Code(), token.Redact(st.Message())), fields).Err()
}
