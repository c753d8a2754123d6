package main

import (
	"path/filepath"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// The rack's network. All but the machines run at serverIP, which is also the gateway, and leads nowhere.
const (
	bridge    = "rack"
	serverIP  = "192.0.2.1"
	rackCIDR  = "192.0.2.0/24"
	nodeRange = "192.0.2.101-192.0.2.150"

	imagesAddress = serverIP + ":8080"
	imagesURL     = "http://" + imagesAddress
	bootAddress   = serverIP + ":7442"
)

// These ports are also on the host's loopback.
const (
	grpcPort       = "17440"
	httpPort       = "17441"
	kubernetesPort = "16443"
)

var forwardedPorts = []string{grpcPort, httpPort, kubernetesPort}

const (
	cluster           = "prod"
	rackName          = "r12"
	kubernetesRelease = "1.34"

	// stateDir has the disks, the stores and the logs of the running lab.
	stateDir = ".cache/lab"
	// sourceDir has the files that the lab reads each time that it needs them.
	sourceDir = "test/lab"
)

// inState returns the absolute path of a file in stateDir.
func inState(names ...string) string {
	return filepath.Join(rig.Root(), stateDir, filepath.Join(names...))
}

func inSource(name string) string { return filepath.Join(rig.Root(), sourceDir, name) }

// built returns the path of a program that build has made.
func built(name string) string { return filepath.Join(rig.Root(), ".cache", "bin", name) }

func kubernetesProgram(name string) string {
	return filepath.Join(rig.Root(), ".cache", "kubernetes", kubernetesRelease, "bin", name)
}
