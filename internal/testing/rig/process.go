package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

var errExited = errors.New("exited")

// A Process is a running program, with its output in a file.
type Process struct {
	Name    string
	LogFile string

	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done is closed
}

// Start runs a program in the rig's directory. The program does not see the user's muster settings.
func (r *Rig) Start(program string, args ...string) (*Process, error) {
	name := filepath.Base(program)
	log, err := os.CreateTemp(r.Dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = r.Dir, log, log, childAttributes()
	cmd.Env = r.Environment()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{Name: name, LogFile: log.Name(), cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.processes = append(r.processes, p)
	return p, nil
}

// Environment returns the whole environment of the programs that the rig starts.
func (r *Rig) Environment() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.Dir, "GORACE=atexit_sleep_ms=0"}
}

// Wait waits for the process to exit, and returns its exit error.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends SIGTERM, waits for the process to exit, and returns its exit error.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL, and waits for the process to exit.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Running reports whether the process is still running.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Memory returns the process's current and peak resident memory, in bytes. It works only on Linux.
func (p *Process) Memory() (resident, peak int, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscanf(rest, "%d kB\nVmRSS: %d kB", &peak, &resident)
	return resident << 10, peak << 10, err
}

// Log returns the output so far.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.LogFile)
	return string(data)
}

// Tail returns the last lines of the output.
func (p *Process) Tail(lines int) string {
	all := strings.SplitAfter(p.Log(), "\n")
	return strings.Join(all[max(0, len(all)-1-lines):], "")
}

// Await repeats check until it passes, or the process ends.
func (p *Process) Await(ctx context.Context, check func() error) error {
	err := Await(ctx, func() error {
		if !p.Running() {
			return errExited
		}
		return check()
	})
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", p.Name, err, p.Tail(20))
	}
	return nil
}

// Fetch makes an HTTP request and returns the body. Any status but 200 is an error.
func Fetch(ctx context.Context, client *http.Client, method, url, body string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, url, resp.Status, reply)
	}
	return string(reply), err
}
