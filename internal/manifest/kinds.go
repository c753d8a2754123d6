// Package manifest reads and writes the files of muster apply. It checks their syntax, and the daemon checks their values.
package manifest

import (
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The keys that are not fields of the API.
const (
	kindKey   = "kind"
	schemaKey = "$schema"
	// fileSuffix makes the key that gives one of profileFiles by its path.
	fileSuffix = "File"
)

var profileFiles = []string{"userData", "vendorData", "networkConfig", "ipxe"}

// A kind is one of the resources that a Manifest can have.
type kind struct {
	name  string
	field protoreflect.FieldDescriptor
}

var resourceOneof = new(musterv1.Manifest).ProtoReflect().Descriptor().Oneofs().ByName("resource")

var kinds = func() (all []kind) {
	for i := range resourceOneof.Fields().Len() {
		field := resourceOneof.Fields().Get(i)
		all = append(all, kind{string(field.Message().Name()), field})
	}
	all[0].name = "Machine" // its message is Instance
	return all
}()

func (k kind) isMachine() bool { return k == kinds[0] }

func (k kind) hasFiles() bool { return k.name == "BootProfile" }

// notOfMachines has the paths that the daemon or the command sets.
var notOfMachines = func() map[string]bool {
	paths := map[string]bool{"source": true}
	for _, f := range fields.All {
		paths[f.Path] = paths[f.Path] || f.OutputOnly
	}
	return paths
}()

// takes reports whether a manifest may give the field at a path.
func (k kind) takes(path string, field protoreflect.FieldDescriptor) bool {
	if k.isMachine() {
		return !notOfMachines[path]
	}
	return path == "name" || table.IsSetting(field)
}

// fieldsAt returns the fields that a manifest may give in the message at a path.
func (k kind) fieldsAt(path string, message protoreflect.MessageDescriptor) (all []protoreflect.FieldDescriptor) {
	for i := range message.Fields().Len() {
		switch field := message.Fields().Get(i); {
		case field.Name() == "name": // it comes first, although a machine's message begins with its id
			all = slices.Insert(all, 0, field)
		case k.takes(join(path, field.JSONName()), field):
			all = append(all, field)
		}
	}
	return all
}

func isDuration(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && field.Message().FullName() == "google.protobuf.Duration"
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
