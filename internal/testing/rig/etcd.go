package rig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// An EtcdMember is one server of an etcd cluster.
type EtcdMember struct {
	*Process
	URL string
	// SecureURL is an additional https URL. It is set only if the member was started with --cert-file.
	SecureURL string
	DataDir   string

	rig          *Rig
	args         []string
	identityArgs []string // the flags in args that Restore also needs
}

// StartEtcd starts an etcd cluster, and waits until every member is healthy.
func (r *Rig) StartEtcd(ctx context.Context, size int, args ...string) ([]*EtcdMember, error) {
	dir, err := os.MkdirTemp(r.Dir, "etcd-")
	if err != nil {
		return nil, err
	}
	var peers []string
	for i := range size {
		peers = append(peers, fmt.Sprintf("m%d=http://%s", i, FreeAddress()))
	}

	var members []*EtcdMember
	for _, peer := range peers {
		name, peerURL, _ := strings.Cut(peer, "=")
		m := &EtcdMember{rig: r, URL: "http://" + FreeAddress(), DataDir: filepath.Join(dir, name)}
		urls := m.URL
		if slices.Contains(args, "--cert-file") {
			m.SecureURL = "https://" + FreeAddress()
			urls += "," + m.SecureURL
		}
		m.identityArgs = []string{
			"--name", name, "--data-dir", m.DataDir,
			"--initial-advertise-peer-urls", peerURL, "--initial-cluster", strings.Join(peers, ","),
		}
		m.args = slices.Concat(m.identityArgs, []string{
			"--log-level", "warn",
			"--listen-client-urls", urls, "--advertise-client-urls", m.URL, "--listen-peer-urls", peerURL,
		}, args)
		if err := m.Start(); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	for _, m := range members {
		if err := m.AwaitHealthy(ctx); err != nil {
			return nil, err
		}
	}
	return members, nil
}

// Start starts the member, or restarts it after it has exited.
func (m *EtcdMember) Start() error {
	program, err := Build("test/etcd")
	if err == nil {
		m.Process, err = m.rig.Start(program, m.args...)
	}
	return err
}

// AwaitHealthy waits until the member is part of a quorum.
func (m *EtcdMember) AwaitHealthy(ctx context.Context) error {
	return m.Await(ctx, func() error {
		_, err := Fetch(ctx, http.DefaultClient, http.MethodGet, m.URL+"/health", "")
		return err
	})
}

// Restore replaces a stopped member's data with a snapshot, as etcdutl does with its default options.
func (m *EtcdMember) Restore(snapshot string) error {
	program, err := Build("test/etcd")
	if err := errors.Join(err, os.RemoveAll(m.DataDir)); err != nil {
		return err
	}
	return run(m.rig.Dir, append([]string{program, "snapshot", "restore", snapshot}, m.identityArgs...)...)
}
