package main

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// securedEtcd starts one member that syncs to disk, with TLS and tokens on.
func (b *bench) securedEtcd() *clientv3.Client {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	check(err)
	certFile := must(b.WriteFile("crt", certPEM))
	member := must(b.StartEtcd(b.ctx, 1, "--cert-file", certFile, "--key-file", must(b.WriteFile("key", keyPEM))))[0]

	config := clientv3.Config{
		Endpoints: []string{member.SecureURL},
		TLS:       &tls.Config{RootCAs: must(cert.NewPool(certFile))},
		Logger:    zap.NewNop(),
	}
	setup := must(clientv3.New(config))
	defer setup.Close()
	config.Username, config.Password = "root", "root"
	must(setup.UserAdd(b.ctx, config.Username, config.Password))
	must(setup.UserGrantRole(b.ctx, config.Username, "root"))
	must(setup.AuthEnable(b.ctx))
	return must(clientv3.New(config))
}

const machinesDefinition = `{
	"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
	"metadata": {"name": "machines.example.com"},
	"spec": {
		"group": "example.com", "scope": "Cluster", "names": {"plural": "machines", "kind": "Machine"},
		"versions": [{
			"name": "v1", "served": true, "storage": true,
			"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}
		}]
	}
}`

// customResources stores records in a kube-apiserver, and returns the call that gets one.
func (b *bench) customResources(count int, record func(n int) json.RawMessage) call {
	c := must(b.StartCluster(b.ctx, release))
	const path = "/apis/example.com/v1/machines"
	post := func(path, body string) error {
		return c.CoreV1().RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/json").
			Body([]byte(body)).Do(b.ctx).Error()
	}
	check(post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", machinesDefinition))
	check(rig.Await(b.ctx, func() error { return c.CoreV1().RESTClient().Get().AbsPath(path).Do(b.ctx).Error() }))
	runParallel(count, func(n int) error {
		const object = `{"apiVersion": "example.com/v1", "kind": "Machine", "metadata": {"name": %q}, "spec": %s}`
		return post(path, fmt.Sprintf(object, nameOf(n), record(n)))
	})
	token := must(clientcmd.BuildConfigFromFlags("", c.Kubeconfig)).BearerToken
	return b.getter("https://"+c.Address()+path, c.CAFile(), token, count)
}

// getter returns a call that gets url/NAME for one machine. It uses HTTP/1.1, so each caller has its own connection.
func (b *bench) getter(url, caFile, token string, count int) call {
	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: must(cert.NewPool(caFile))},
		MaxIdleConnsPerHost: callers, DisableCompression: true,
	}}
	return func(n int) error {
		name := nameOf(scatter(n, count))
		req, err := http.NewRequestWithContext(b.ctx, http.MethodGet, url+"/"+name, nil)
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+token)
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if err == nil && (resp.StatusCode != http.StatusOK || !strings.Contains(string(body), name)) {
			return fmt.Errorf("%s: %s: %.200s", req.URL, resp.Status, body)
		}
		return err
	}
}
