package jointoken

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

// These hashes of testdata/root.crt are from openssl and sha256sum.
const (
	ofPublicKey = "sha256:e087386c4d7c15c46596882cdde8457c1141d07dbcd3239f93c719d2eca6abe8"
	ofFile      = "sha256:0bdefeaced9730bc728e2fb2863ddc73d59d0adade27a91caadcae7f70d766a2"
	ofDER       = "sha256:201dbca42ff2a642709f1917812929377de1be5fc4c8946dada44fd3a44822bf"
)

func TestEachDistributionGetsItsOwnKindOfHash(t *testing.T) {
	root := readFile(t, "root.crt")
	kubeconfig := func(server, ca string) string {
		const format = "{apiVersion: v1, kind: Config, clusters: [{name: '', cluster: {server: %q, certificate-authority-data: %q}}]}"
		return fmt.Sprintf(format, server, base64.StdEncoding.EncodeToString([]byte(ca)))
	}
	for _, c := range []struct {
		parse   func([]byte) (clusterInfo, error)
		content string
		want    clusterInfo
		problem string
	}{
		{parseKubeadm, kubeconfig("https://[2001:db8::1]:6443", root), clusterInfo{"[2001:db8::1]:6443", ofPublicKey}, ""},
		{parseKubeadm, kubeconfig("https://cp.example.com", root), clusterInfo{"cp.example.com:443", ofPublicKey}, ""},
		{parseKubeadm, kubeconfig("", root), clusterInfo{}, "is not a URL"},
		{parseKubeadm, kubeconfig("https://cp.example.com", ""), clusterInfo{}, "certificate-authority-data"},
		{parseKubeadm, "", clusterInfo{}, "has 0 clusters"},
		{parseK3s, root, clusterInfo{caHash: ofFile}, ""},
		{parseK3s, readFile(t, "chain.crt"), clusterInfo{caHash: ofDER}, ""},
		{parseK3s, "", clusterInfo{}, "certificates"},
	} {
		got, err := c.parse([]byte(c.content))
		if got != c.want || (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%s:\n got %v, %v\nwant %v, %s", c.content, got, err, c.want, c.problem)
		}
	}
}
