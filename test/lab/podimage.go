package main

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"testing/fstest"
)

// podImage is the only image that the Nodes have. It runs /pause, so vendor-data.sh also makes it their sandbox image.
const podImage = "localhost/lab:1"

// buildPodImage writes podImage for the web server, in the format of docker save.
func buildPodImage(ctx context.Context) error {
	const programs = ".cache/lab-pod/"
	compile := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", programs, "./test/pause", "./test/lab/probe")
	compile.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH=amd64")
	if printed, err := compile.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w: %s", err, printed)
	}
	layer, err := archive(os.DirFS(programs))
	if err != nil {
		return err
	}
	config := fmt.Appendf(nil, `{"architecture": "amd64", "os": "linux", "config": {"Entrypoint": ["/pause"]},
		"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, sha256.Sum256(layer))
	manifest := fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, podImage)
	image, err := archive(fstest.MapFS{"layer.tar": {Data: layer}, "config.json": {Data: config}, "manifest.json": {Data: manifest}})
	if err != nil {
		return err
	}
	return os.WriteFile(inState("www", "pod-image.tar"), image, 0o600)
}

func archive(files fs.FS) ([]byte, error) {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	err := errors.Join(w.AddFS(files), w.Close())
	return data.Bytes(), err
}
