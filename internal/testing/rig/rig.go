// Package rig runs the real programs on loopback, for the end-to-end tests and
// the demo: etcd, kube-apiserver, muster and muster-ccm.
package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

// A Rig owns a directory, and the processes started in it.
type Rig struct {
	Dir string
	// ShimProgram is what StartShim runs. Empty means the muster-ccm of this source tree.
	ShimProgram string

	mu        sync.Mutex
	processes []*Process
}

// New makes a rig in a new temporary directory.
func New() (*Rig, error) {
	dir, err := os.MkdirTemp("", "muster-")
	return &Rig{Dir: dir}, err
}

// Processes returns every process that the rig has started, running or not.
func (r *Rig) Processes() []*Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.processes)
}

// Close kills the processes and removes the directory.
func (r *Rig) Close() error {
	for _, p := range slices.Backward(r.Processes()) {
		p.Kill()
	}
	return os.RemoveAll(r.Dir)
}

// WriteFile writes a new file whose name starts with prefix, and returns its path.
func (r *Rig) WriteFile(prefix string, content []byte) (string, error) {
	file, err := os.CreateTemp(r.Dir, prefix+"-")
	if err != nil {
		return "", err
	}
	_, err = file.Write(content)
	return file.Name(), errors.Join(err, file.Close())
}

// Root returns the directory of the source tree that holds the working directory.
var Root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
})

// ErrMissing means that a program which the rig cannot build is not installed.
var ErrMissing = errors.New("is missing")

// ProgramsVariable is an environment variable that names a directory with every program already built. It is for a
// test that runs without access to the source tree or to Go.
const ProgramsVariable = "RIG_PROGRAMS"

// KubernetesProgram finds a program of a Kubernetes release such as "1.34".
func KubernetesProgram(release, name string) (string, error) {
	dir := cmp.Or(os.Getenv(ProgramsVariable), filepath.Join(Root(), ".cache", "kubernetes", release, "bin"))
	path, err := exec.LookPath(filepath.Join(dir, name))
	if err != nil {
		return "", fmt.Errorf("%s %s %w; make test-programs fetches it where it can", name, release, ErrMissing)
	}
	return path, nil
}

// Tool finds a program that the Makefile builds, such as helm.
func Tool(name string) (string, error) {
	dir := cmp.Or(os.Getenv(ProgramsVariable), filepath.Join(Root(), ".cache", "tools"))
	path, err := exec.LookPath(filepath.Join(dir, name))
	if err != nil {
		return "", fmt.Errorf("%s %w; make test-programs builds it", name, ErrMissing)
	}
	return path, nil
}

var builds sync.Map // package → func() (string, error)

// Build compiles a main package, such as "cmd/muster", at most once per process, and returns the program's path. If
// the running test has the race detector, the programs under cmd/ get it too.
func Build(pkg string) (string, error) {
	if dir := os.Getenv(ProgramsVariable); dir != "" {
		return filepath.Join(dir, filepath.Base(pkg)), nil
	}
	build, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		dir, race := "bin", raceDetector && filepath.Dir(pkg) == "cmd"
		if race {
			dir = "bin-race"
		}
		path := filepath.Join(Root(), ".cache", dir, filepath.Base(pkg))
		// Several packages' tests may want the same program at once.
		lock := flock.New(path + ".lock")
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), lock.Lock()); err != nil {
			return "", err
		}
		defer lock.Close()
		return path, run(Root(), "go", "build", fmt.Sprint("-race=", race), "-o", path, "./"+pkg)
	}))
	return build.(func() (string, error))()
}

var (
	// Test processes that run at once are told their part, and so begin far apart.
	portOffset = map[string]int32{"": rand.Int32N(12000), "0": 0, "1": 4000, "2": 8000}[os.Getenv("RIG_PART")]
	portsTried atomic.Int32
)

// FreeAddress returns a loopback address that nothing listens on. Its port is below the kernel's ephemeral range, so
// no outgoing connection takes it before a program starts, or while the program restarts.
func FreeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 20000+(portOffset+portsTried.Add(1))%12000)
		listener, err := net.Listen("tcp", address)
		if err == nil {
			listener.Close()
			return address
		}
		if portsTried.Load() > 12000 { // every port has been tried, so stop searching
			return address
		}
	}
}

// Await repeats check until it passes. After two minutes it returns the last failure.
func Await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for began := time.Now(); ; {
		err := check()
		if err == nil || errors.Is(err, errExited) {
			return err
		}
		// Poll often at first, so that the benchmarks can measure short waits.
		interval := min(2*time.Millisecond+time.Since(began)/50, 50*time.Millisecond)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(interval):
		}
	}
}
