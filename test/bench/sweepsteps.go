package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/muster-ccm/muster/internal/terraform"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// expand replaces the variables of sweep.txt.
func (s *site) expand(text string) string {
	return os.Expand(text, func(name string) string {
		if name == "n" {
			return strconv.Itoa(s.round)
		}
		value, ok := s.variables[name]
		if !ok {
			check(fmt.Errorf("sweep.txt: there is no variable $%s", name))
		}
		return value
	})
}

// run takes the steps of a line of sweep.txt, and returns the last one's answer.
func (s *site) run(steps string) (answer string, err error) {
	for step := range strings.SplitSeq(steps, " && ") {
		verb, rest, _ := strings.Cut(step, " ")
		target, body, _ := strings.Cut(rest, " ")
		switch {
		case verb == "muster":
			var notes string
			answer, notes, err = s.CLI(s.ctx, "", strings.Fields(rest)...)
			answer += notes
		case verb == "tofu":
			answer, err = s.tofu(strings.Fields(rest))
		case verb == "rpc":
			answer, err = s.rpc(target, body)
		case strings.HasPrefix(target, "/ui/"):
			answer, err = rig.Fetch(s.ctx, s.browser, verb, s.URL()+target, body)
		default:
			answer, err = s.REST(s.ctx, verb, target, body)
		}
		if err != nil {
			return "", err
		}
	}
	return answer, nil
}

func findMethod(name string) (found protoreflect.MethodDescriptor) {
	protoregistry.GlobalFiles.RangeFilesByPackage("muster.v1", func(file protoreflect.FileDescriptor) bool {
		for i := 0; i < file.Services().Len() && found == nil; i++ {
			found = file.Services().Get(i).Methods().ByName(protoreflect.Name(name))
		}
		return found == nil
	})
	return found
}

func newMessage(of protoreflect.MessageDescriptor) proto.Message {
	return must(protoregistry.GlobalTypes.FindMessageByName(of.FullName())).New().Interface()
}

// rpc sends one request, and returns the last reply in its wire format. It follows a watch until that has caught up.
func (s *site) rpc(name, body string) (string, error) {
	method := findMethod(name)
	if method == nil {
		return "", fmt.Errorf("there is no RPC %s", name)
	}
	req, reply := newMessage(method.Input()), newMessage(method.Output())
	if body != "" {
		check(protojson.Unmarshal([]byte(body), req))
	}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	path := fmt.Sprintf("/%s/%s", method.Parent().FullName(), name)
	stream := must(s.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path))
	check(stream.SendMsg(req))
	check(stream.CloseSend())
	for {
		next := newMessage(method.Output())
		err := stream.RecvMsg(next)
		event, _ := next.(*musterv1.WatchInstancesResponse)
		if errors.Is(err, io.EOF) || event.GetType() == musterv1.WatchInstancesResponse_SYNCED {
			return string(must(proto.Marshal(reply))), nil
		}
		if err != nil {
			return "", err
		}
		reply = next
	}
}

const terraformFile = `
terraform {
  required_providers {
    muster = { source = %q }
  }
}
variable "round" { default = "0" }
resource "muster_subnet" "tf" {
  name = "tf"
  cidr = "192.0.2.0/24"
}
resource "muster_machine" "tf" {
  count     = 10
  name      = "tf-${count.index}"
  cluster   = %q
  addresses = [{ address = "192.0.2.${10 + count.index}" }]
  labels    = { round = var.round }
}
data "muster_machines" "rack" { rack = %q }
`

// tofu runs OpenTofu with the provider of this tree, which it needs no registry to find.
func (s *site) tofu(args []string) (string, error) {
	program, err := rig.Tool("tofu")
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(s.ctx, program, append(args, "-no-color")...)
	cmd.Dir = s.variables["dir"]
	cmd.Env = append(s.Environment(), "TF_CLI_CONFIG_FILE=tofurc", "TF_INPUT=0", "MUSTER_DATA_DIR="+s.DataDir)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return string(output), nil
}

func (s *site) writeTerraformFiles() {
	provider := filepath.Dir(must(rig.Build("cmd/terraform-provider-muster")))
	s.writeFile("tofurc", fmt.Sprintf("provider_installation {\ndev_overrides {\n%q = %q\n}\n}\n", terraform.Address, provider))
	s.writeFile("main.tf", fmt.Sprintf(terraformFile, terraform.Address, s.variables["cluster"], s.variables["rack"]))
}

func (s *site) writeFile(name, content string) {
	check(os.WriteFile(filepath.Join(s.variables["dir"], name), []byte(content), 0o600))
}
