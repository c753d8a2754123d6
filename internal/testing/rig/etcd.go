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
	// SecureURL serves too, if the member was given a --cert-file.
	SecureURL string
	DataDir   string

	rig      *Rig
	args     []string
	identity []string // those of args that a restore needs too
}

// StartEtcd starts a cluster, and waits until it serves.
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
		m.identity = []string{
			"--name", name, "--data-dir", m.DataDir,
			"--initial-advertise-peer-urls", peerURL, "--initial-cluster", strings.Join(peers, ","),
		}
		m.args = slices.Concat(m.identity, []string{
			"--log-level", "warn", "--listen-client-urls", urls, "--advertise-client-urls", m.URL, "--listen-peer-urls", peerURL,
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

// Start runs the member, or runs it again after it has ended.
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

// Restore replaces the data of a member that has ended with a snapshot, as etcdutl does by default.
func (m *EtcdMember) Restore(snapshot string) error {
	program, err := Build("test/etcd")
	if err := errors.Join(err, os.RemoveAll(m.DataDir)); err != nil {
		return err
	}
	return run(m.rig.Dir, append([]string{program, "snapshot", "restore", snapshot}, m.identity...)...)
}
