package rest

import (
	"encoding/json"
	"net/http"
	"strconv"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/server/internal/gate"
)

// writeError answers a REST request with a google.rpc.Status.
func writeError(w http.ResponseWriter, err error) {
	st := gate.Status(err)
	writeStatus(w, gate.HTTPCode(st), st)
}

func writeStatus(w http.ResponseWriter, httpCode int, st *status.Status) {
	if httpCode == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	for _, detail := range st.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok {
			w.Header().Set("Retry-After", strconv.FormatInt(retry.RetryDelay.GetSeconds(), 10))
		}
	}
	writeJSON(w, httpCode, st.Proto())
}

// jsonOptions write every field, so that scripts need not guess at defaults.
var jsonOptions = protojson.MarshalOptions{EmitUnpopulated: true}

func writeJSON(w http.ResponseWriter, httpCode int, m proto.Message) {
	body, err := jsonOptions.Marshal(m)
	if err != nil {
		http.Error(w, "the answer cannot be written as JSON: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(httpCode)
	_, _ = w.Write(append(body, '\n')) // fails if the client has gone
}

// writeArray answers with one list of a response, and no object around it.
func writeArray(w http.ResponseWriter, resp protoreflect.Message, field string) {
	list := resp.Get(resp.Descriptor().Fields().ByName(protoreflect.Name(field))).List()
	items := make([]json.RawMessage, list.Len())
	for i := range items {
		var err error
		if items[i], err = jsonOptions.Marshal(list.Get(i).Message().Interface()); err != nil {
			writeError(w, err)
			return
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(items) // fails if the client has gone
}
