// Package scaling has stand-ins for what surrounds a machine pool: the autoscaler's calls, and the machines' kubelets.
package scaling

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/emptypb"
	v1 "k8s.io/api/core/v1"
)

// A Client makes cluster-autoscaler's calls. It encodes them by field number, as the autoscaler's
// own proto has them, and so would notice a mistake in the shim's.
type Client struct{ conn *grpc.ClientConn }

// Dial takes the autoscaler's setting address.
func Dial(address string, security credentials.TransportCredentials) (*Client, error) {
	soon := backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1, MaxDelay: 50 * time.Millisecond}
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(security),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: soon, MinConnectTimeout: 5 * time.Second}))
	return &Client{conn}, err
}

// Close ends the connection.
func (c *Client) Close() error { return c.conn.Close() }

func (c *Client) call(ctx context.Context, method string, request message) (message, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	in, out := new(emptypb.Empty), new(emptypb.Empty)
	in.ProtoReflect().SetUnknown([]byte(request))
	err := c.conn.Invoke(ctx, "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/"+method, in, out)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", method, err)
	}
	return message(out.ProtoReflect().GetUnknown()), nil
}

// A Group is what the autoscaler knows of a node group.
type Group struct {
	Min, Max, Target int
	// Instances has "running", "creating" or "failed: MESSAGE" for each providerID.
	Instances map[string]string
}

// Refresh is the call that begins each loop.
func (c *Client) Refresh(ctx context.Context) error {
	_, err := c.call(ctx, "Refresh", nil)
	return err
}

// Groups returns the node groups by their ids.
func (c *Client) Groups(ctx context.Context) (map[string]Group, error) {
	list, err := c.call(ctx, "NodeGroups", nil)
	if err != nil {
		return nil, err
	}
	groups := map[string]Group{}
	for _, listed := range list.all(1) {
		id := string(listed.get(1))
		size, err := c.call(ctx, "NodeGroupTargetSize", text(1, id))
		if err != nil {
			return nil, err
		}
		nodes, err := c.call(ctx, "NodeGroupNodes", text(1, id))
		if err != nil {
			return nil, err
		}
		g := Group{Min: listed.number(2), Max: listed.number(3), Target: size.number(1), Instances: map[string]string{}}
		for _, instance := range nodes.all(1) {
			status := instance.get(2)
			state := map[int]string{1: "running", 2: "creating", 3: "deleting"}[status.number(1)]
			if failure := status.get(2); state == "creating" && failure.number(3) != 0 {
				state = "failed: " + string(failure.get(2))
			}
			g.Instances[string(instance.get(1))] = state
		}
		groups[id] = g
	}
	return groups, nil
}

func describe(node *v1.Node) message {
	m := join(text(1, node.Spec.ProviderID), text(2, node.Name))
	for key, value := range node.Annotations {
		m = join(m, text(4, join(text(1, key), text(2, value))))
	}
	return m
}

// GroupOf returns the id of a Node's group, or "".
func (c *Client) GroupOf(ctx context.Context, node *v1.Node) (string, error) {
	answer, err := c.call(ctx, "NodeGroupForNode", text(1, describe(node)))
	return string(answer.get(1).get(1)), err
}

// Template returns a group's template as releases before 1.35 read it, and as those from 1.34.2 on do.
func (c *Client) Template(ctx context.Context, group string) (older, newer *v1.Node, _ error) {
	answer, err := c.call(ctx, "NodeGroupTemplateNodeInfo", text(1, group))
	if err != nil {
		return nil, nil, err
	}
	older, newer = new(v1.Node), new(v1.Node)
	return older, newer, errors.Join(older.Unmarshal(answer.get(1)), newer.Unmarshal(answer.get(2)))
}

// Increase makes the calls of a scale-up.
func (c *Client) Increase(ctx context.Context, group string, delta int) error {
	if err := c.checkOptions(ctx, group); err != nil {
		return err
	}
	for _, method := range []string{"GPULabel", "GetAvailableGPUTypes"} {
		if _, err := c.call(ctx, method, nil); err != nil {
			return err
		}
	}
	_, err := c.call(ctx, "NodeGroupIncreaseSize", join(integer(1, delta), text(2, group)))
	return err
}

// checkOptions fails unless the answer means that the flags apply. An echo of the defaults would zero some of them.
func (c *Client) checkOptions(ctx context.Context, group string) error {
	options, err := c.call(ctx, "NodeGroupGetOptions", join(text(1, group), text(2, integer(6, 1))))
	if len(options) > 0 {
		return fmt.Errorf("NodeGroupGetOptions: the answer is %x, and not empty", options)
	}
	return err
}

// Decrease takes a negative delta.
func (c *Client) Decrease(ctx context.Context, group string, delta int) error {
	_, err := c.call(ctx, "NodeGroupDecreaseTargetSize", join(integer(1, delta), text(2, group)))
	return err
}

// Delete gives Nodes up. The autoscaler has drained them, unless they are stand-ins.
func (c *Client) Delete(ctx context.Context, group string, nodes ...*v1.Node) error {
	if err := c.checkOptions(ctx, group); err != nil {
		return err
	}
	request := text(2, group)
	for _, node := range nodes {
		request = join(request, text(1, describe(node)))
	}
	_, err := c.call(ctx, "NodeGroupDeleteNodes", request)
	return err
}

// StandIn returns the Node that the autoscaler makes up for an instance that it has waited for in vain.
func StandIn(providerID string) *v1.Node {
	node := &v1.Node{Spec: v1.NodeSpec{ProviderID: providerID}}
	node.Name, node.Annotations = providerID, map[string]string{"k8s.io/cluster-autoscaler/fake-node-reason": "unregistered"}
	return node
}
