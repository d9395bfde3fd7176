//go:build linux

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

// load is a process on the second core that sends requests to one server: wrk, or one that reports as wrk does.
type load struct {
	*server
	cmd    *exec.Cmd
	output strings.Builder
}

// connections is how many a load opens. Each has one request at a time.
const connections = 32

func (s *server) startLoad(command ...string) *load {
	l := &load{server: s, cmd: exec.CommandContext(s.b.Context(), "taskset", append([]string{"-c", "1"}, command...)...)}
	l.cmd.Stdout = &l.output
	l.cmd.Stderr = &l.output
	testkit.Must(s.b, l.cmd.Start())
	return l
}

// load starts wrk.
func (s *server) load(args ...string) *load {
	return s.startLoad(append([]string{"wrk", "-t1", fmt.Sprint("-c", connections), "-d1h", s.pageURL()}, args...)...)
}

func (l *load) signal(signal os.Signal) { testkit.Must(l.b, l.cmd.Process.Signal(signal)) }

// run lets the load run for a while, and then pauses it.
func (l *load) run(d time.Duration) {
	l.signal(syscall.SIGCONT)
	time.Sleep(d)
	l.signal(syscall.SIGSTOP)
}

// end returns the number of requests answered, each as the server is meant to answer it.
func (l *load) end() float64 {
	pid := l.cmd.Process.Pid
	testkit.Must(l.b, syscall.Tgkill(pid, pid, syscall.SIGINT)) // only its main thread can end the run
	l.signal(syscall.SIGCONT)
	if err := l.cmd.Wait(); err != nil {
		l.b.Fatalf("the load: %v\n%s", err, &l.output)
	}
	output := l.output.String()
	answered := number(l.b, `(\d+) requests in`, output)
	if l.refuses {
		testkit.Equal(l.b, "refusals", number(l.b, `Non-2xx or 3xx responses: (\d+)`, output), answered)
	} else if strings.Contains(output, "Non-2xx") {
		l.b.Fatalf("the load was refused:\n%s", output)
	}
	return answered
}
