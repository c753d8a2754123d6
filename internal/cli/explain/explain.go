// Package explain has the command that shows what the shim would do with a cluster's Nodes or Services.
package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/strictyaml"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster explain.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain -|FILE|NODE",
		Short: "Show which machine each Node would get, what would change, and what would block it",
		Long: `It reads Nodes as kubectl prints them, and needs nothing installed in the cluster.
Given a name, it explains a Node of that name that is about to join. It changes
nothing. It exits with status 1 if a Node would be blocked, or if no record has the
cluster and it looks mistyped.

Given Services instead, it shows which would keep their addresses once the shim serves
load balancers. It exits with status 1 if one would not, would wait, or has a conflict.`,
		Example: `  kubectl get nodes -o json | muster explain - --cluster prod
  muster explain nodes.yaml --cloud-config cloud-config.yaml
  muster explain r12-n07 --cluster prod --node-ip 192.0.2.7
  kubectl get services -A -o json | muster explain - --cluster prod`,
	}
	flags := cmd.Flags()
	cloudConfig := flags.String("cloud-config", "", "plan with the settings in the shim's `file` (default: --config)")
	cluster := flags.String("cluster", "", "the Nodes' cluster")
	adopt := flags.Bool("adopt-nodes", false, "plan as if adoptNodes were set")
	onlyProblems := flags.Bool("problems", false, "show only the Nodes that would be blocked, deleted or left alone, or have a warning")
	providerID := flags.String("provider-id", "", "a named Node's providerID")
	uuid := flags.String("uuid", "", "a named Node's system UUID")
	nodeIP := flags.String("node-ip", "", "a named Node's --node-ip")

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		config, err := readCloudConfig(cmp.Or(*cloudConfig, settings.Given(cmd, "config")))
		if err != nil {
			return err
		}
		config.Settings.Cluster = cmp.Or(*cluster, config.Settings.Cluster)
		config.Settings.AdoptNodes = config.Settings.AdoptNodes || *adopt
		planner, err := nodeplan.NewPlanner(config.Settings)
		if err != nil {
			return err
		}

		input, err := readKubectlOutput(args[0], cmd.InOrStdin())
		switch {
		case errors.Is(err, os.ErrNotExist) && !looksLikeFile(args[0]):
			input.nodes = []*v1.Node{nodeplan.JoiningNode(args[0], *providerID, *uuid, *nodeIP)}
		case err != nil:
			return err
		case *providerID+*uuid+*nodeIP != "":
			return errors.New("--provider-id, --uuid and --node-ip go with a Node's name, not with a file")
		case len(input.services) > 0:
			return explainServices(ctx, s, config, input.services, *onlyProblems)
		}

		all, err := explainNodes(ctx, s, planner, input.nodes)
		if err != nil {
			return err
		}
		return errors.Join(reportExplanations(s.Printer, all, *onlyProblems), checkCluster(ctx, s, planner.Cluster, all))
	})
}

func looksLikeFile(arg string) bool {
	return strings.Contains(arg, "/") || slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(arg))
}

func readCloudConfig(file string) (cloudconfig.Config, error) {
	if file == "" {
		return cloudconfig.Default(), nil
	}
	data, err := bounded.Settings.ReadFile(file)
	if err != nil {
		return cloudconfig.Config{}, err
	}
	config, err := cloudconfig.Parse(withoutAskSetting(data), nil)
	if err != nil {
		err = fmt.Errorf("%s: %w", file, err)
	}
	return config, err
}

// withoutAskSetting removes the one key of the CLI's settings that a cloud-config does not have.
func withoutAskSetting(file []byte) []byte {
	root, err := strictyaml.Document(file)
	for i := 0; err == nil && root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		if root.Content[i].Value == session.AskSetting {
			root.Content = slices.Delete(root.Content, i, i+2)
			file, _ = yaml.Marshal(root) // it has just been read as YAML
			break
		}
	}
	return file
}

func readKubectlOutput(arg string, stdin io.Reader) (kubectlOutput, error) {
	data, name, err := settings.ReadInput(arg, stdin, limitInCgroup(memoryForJSON))
	if err != nil {
		return kubectlOutput{}, err
	}
	out, err := parseKubectlOutput(data)
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return out, err
}

// explainNodes plans one Node after another, as the shim would. A machine that one Node gets is taken for the rest.
func explainNodes(ctx context.Context, s *session.Session, planner *nodeplan.Planner, nodes []*v1.Node) ([]explanation, error) {
	claimants := map[string][]*v1.Node{}
	claim := func(node *v1.Node) {
		for _, key := range nodeplan.ClaimKeys(node) {
			claimants[key] = append(claimants[key], node)
		}
	}
	for _, node := range nodes {
		claim(node)
	}

	all := make([]explanation, len(nodes))
	for i, node := range nodes {
		request := planner.ResolveRequest(node)
		answer, err := s.ResolveNode(ctx, request)
		if byClaim := planner.ClaimRequest(node, answer); byClaim != nil && err == nil {
			answer, err = s.ResolveNode(ctx, byClaim)
		}
		if err != nil {
			return nil, err
		}
		plan := planner.Plan(nodeplan.Facts{
			Node: node, Verdict: answer, Now: time.Now(), Claimants: func(key string) []*v1.Node { return claimants[key] },
		})
		if plan.Node != nil {
			claim(plan.Node)
		}
		if plan.Outcome == nodeplan.Foreign && answer.Outcome == musterv1.ResolveNodeResponse_UNMATCHED {
			// Ask again without the providerID, to tell the user which record should be given it.
			request.ProviderId = ""
			answer, err = s.ResolveNode(ctx, request)
			if err != nil {
				return nil, err
			}
			if answer.Outcome != musterv1.ResolveNodeResponse_MATCHED {
				answer = new(musterv1.ResolveNodeResponse)
			}
		}
		all[i] = newExplanation(node, answer, plan)
		if planner.Cluster == "" && all[i].inOtherCluster {
			all[i].Blocked = true // so that the command fails if --cluster was forgotten
		}
	}
	return all, nil
}
