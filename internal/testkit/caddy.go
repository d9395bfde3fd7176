package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// BuildCaddy builds cmd/caddy into a directory, and returns the binary's path
// and what the compiler printed.
func BuildCaddy(dir string, flags ...string) (binary string, output []byte, err error) {
	binary = filepath.Join(dir, "caddy")
	build := exec.Command("go", append(append([]string{"build", "-o", binary}, flags...), "./cmd/caddy")...)
	build.Dir = Root()
	output, err = build.CombinedOutput()
	return binary, output, err
}

// Process is a running Caddy.
type Process struct {
	// Log is its standard error.
	Log *Log
	Cmd *exec.Cmd

	exited chan struct{}
}

// Command returns a Caddy command that runs in the project's root, and keeps its data in home.
func Command(binary, home string, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Dir = Root()
	cmd.Env = append(os.Environ(), "XDG_DATA_HOME="+home, "XDG_CONFIG_HOME="+home, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// crashReport matches a log from the first line of a race report or a stack trace to its end.
var crashReport = regexp.MustCompile(`.*(DATA RACE|panic: |fatal error: |goroutine )(?s:.*)`)

// Serve starts "caddy run", and waits until it serves. It is killed when the
// test ends, which fails if it has panicked or found a race.
func Serve(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Log: new(Log), Cmd: cmd, exited: make(chan struct{})}
	cmd.Stderr = p.Log
	Must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // a test may kill it
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.End(os.Kill)
		log := p.Log.String()
		if report := crashReport.FindString(log); report != "" {
			t.Errorf("Caddy reports:\n%.30000s", report)
		} else if t.Failed() {
			t.Logf("Caddy's log ends:\n%s", log[max(len(log)-6000, 0):])
		}
	})
	Eventually(t, "Caddy serves", func() bool {
		select {
		case <-p.exited:
			t.Fatal("Caddy did not start")
		default:
		}
		return p.Log.Count("serving initial configuration") > 0
	})
	return p
}

// End signals the process, and waits for it to exit.
func (p *Process) End(signal os.Signal) {
	_ = p.Cmd.Process.Signal(signal) // it may have exited
	<-p.exited
}
