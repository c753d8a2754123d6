package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"net"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// requestCert has one Node ask for a serving certificate in the name of another, or its own.
func (w *world) requestCert(name, by, subject string, ips ...net.IP) {
	w.Helper()
	kubeconfig, err := w.cluster.KubeconfigAs("system:node:"+by, "system:nodes")
	must(w, err)
	kubelet, err := rig.Connect(kubeconfig)
	must(w, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(w, err)
	request, err := cert.MakeCSR(key, &pkix.Name{CommonName: "system:node:" + subject, Organization: []string{"system:nodes"}}, []string{subject}, ips)
	must(w, err)
	_, err = kubelet.CertificatesV1().CertificateSigningRequests().Create(w.Context(), &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: certificatesv1.KubeletServingSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
		},
	}, metav1.CreateOptions{})
	must(w, err)
}

func (w *world) decision(name string) string {
	w.Helper()
	csr, err := w.cluster.CertificatesV1().CertificateSigningRequests().Get(w.Context(), name, metav1.GetOptions{})
	must(w, err)
	if len(csr.Status.Conditions) == 0 {
		return "Pending"
	}
	return string(csr.Status.Conditions[0].Type)
}

func TestServingCertificates(t *testing.T) {
	w := withCluster(t, currentRelease)
	approved := func(name string) {
		t.Helper()
		w.await(func() error { return unless(w.decision(name) == "Approved", "%s is %s", name, w.decision(name)) })
	}
	pending := func(name, words string) {
		t.Helper()
		if w.awaitEvent(name, "ServingCertPending", words); w.decision(name) != "Pending" {
			t.Errorf("%s is %s", name, w.decision(name))
		}
	}
	w.register(`{"name": "n1", "addresses": [{"address": "192.0.2.1"}]}`)
	w.register(`{"name": "n2.example.com", "addresses": [{"address": "192.0.2.2"}]}`)
	w.requestCert("early", "n1", "n1", net.IP{192, 0, 2, 1})

	off := w.startShim("", "--leader-elect=false")
	w.awaitInitialised(w.join("n1").Name)
	// A shim makes all of its queues before it syncs a Node. One that lacks this queue can never approve anything.
	const queue = "muster_serving_certs"
	if w.queued(off, queue) >= 0 || w.decision("early") != "Pending" {
		t.Error("certificates are looked at without approveServingCerts")
	}
	off.Kill()
	on := w.startShim("approveServingCerts: true\n", "--leader-elect=false")
	approved("early")
	w.awaitIdle(on, queue) // this fails if the queue has another name

	w.requestCert("extra", "n1", "n1", net.IP{192, 0, 2, 1}, net.IP{203, 0, 113, 1})
	pending("extra", "lacks 203.0.113.1")
	w.awaitEvent("n1", "ServingCertPending", "lacks 203.0.113.1")
	w.rest("PATCH", "/v1/instances/n1", `{"addresses": [{"address": "192.0.2.1"}, {"type": "ExternalIP", "address": "203.0.113.1"}]}`)
	approved("extra")

	w.requestCert("short", "n2", "n2", net.IP{192, 0, 2, 2})
	pending("short", "there is no Node")
	w.join("n2")
	pending("short", "add the alias n2")
	w.rest("PATCH", "/v1/instances/n2.example.com", `{"aliases": ["n2"]}`)
	approved("short")

	w.requestCert("impostor", "n2", "n1", net.IP{192, 0, 2, 1})
	pending("impostor", "its subject is")
	w.retire("n1")
	w.requestCert("retired", "n1", "n1", net.IP{192, 0, 2, 1})
	pending("retired", "which is Retired")
}
