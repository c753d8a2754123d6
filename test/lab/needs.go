package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// needs has each program or file that the lab and make images need, and its package in Debian and Ubuntu.
var needs = []struct{ name, pkg string }{
	{qemu, "qemu-system-x86"},
	{"/usr/lib/ipxe/qemu/efi-virtio.rom", "ipxe-qemu"},
	{uefiCode, "ovmf"},
	{"dnsmasq", "dnsmasq-base"},
	{"ip", "iproute2"},
	{"mmdebstrap", "mmdebstrap"},
	{"newuidmap", "uidmap"},
	{"fakeroot", "fakeroot"},
	{"zstd", "zstd"},
	{"cpio", "cpio"},
	{"mke2fs", "e2fsprogs"},
}

// checkNeeds names all that is missing at once, before anything takes minutes.
func checkNeeds() error {
	if runtime.GOOS != "linux" {
		return errors.New("the lab needs Linux; make demo runs anywhere")
	}
	var missing, packages []string
	for _, need := range needs {
		if !exists(need.name) {
			missing = append(missing, filepath.Base(need.name))
			packages = append(packages, need.pkg)
		}
	}
	var problems []error
	if len(missing) > 0 {
		problems = append(problems, fmt.Errorf("the lab needs %s. On Debian or Ubuntu, run:\n  sudo apt-get install %s",
			strings.Join(missing, ", "), strings.Join(packages, " ")))
	}
	if !exists("micromamba") {
		problems = append(problems, errors.New("the lab needs micromamba on PATH, to fetch Kubernetes from conda-forge"))
	}
	// Only conda-forge's Kubernetes has more than an API server, and make lab keeps the one that was fetched before.
	if exists(kubernetesProgram("kube-apiserver")) && !exists(kubernetesProgram("kubeadm")) {
		problems = append(problems, fmt.Errorf("%s lacks kubeadm; remove it, and unset KUBEBUILDER_ASSETS", kubernetesProgram("")))
	}
	return errors.Join(problems...)
}

// exists finds a file by its absolute path, or a program by its name.
func exists(name string) bool {
	if filepath.IsAbs(name) {
		_, err := os.Stat(name)
		return err == nil
	}
	_, err := exec.LookPath(name)
	return err == nil
}
