//go:build linux

package bench

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

// load is a wrk on the second core, sending requests to one server.
type load struct {
	*server
	wrk    *exec.Cmd
	report strings.Builder
}

func (s *server) load(args ...string) *load {
	args = append([]string{"-c", "1", "wrk", "-t1", "-c32", "-d1h", "http://" + s.addr + "/wiki/Kettle"}, args...)
	l := &load{server: s, wrk: exec.CommandContext(s.b.Context(), "taskset", args...)}
	l.wrk.Stdout, l.wrk.Stderr = &l.report, &l.report
	testkit.Must(s.b, l.wrk.Start())
	return l
}

func (l *load) signal(signal os.Signal) { testkit.Must(l.b, l.wrk.Process.Signal(signal)) }

// run lets the load run for a while, and then pauses it.
func (l *load) run(d time.Duration) {
	l.signal(syscall.SIGCONT)
	time.Sleep(d)
	l.signal(syscall.SIGSTOP)
}

// end returns the number of requests answered, all with 200.
func (l *load) end() float64 {
	pid := l.wrk.Process.Pid
	testkit.Must(l.b, syscall.Tgkill(pid, pid, syscall.SIGINT)) // only its main thread can end the run
	l.signal(syscall.SIGCONT)
	if err := l.wrk.Wait(); err != nil || strings.Contains(l.report.String(), "Non-2xx") {
		l.b.Fatalf("wrk: %v\n%s", err, &l.report)
	}
	return number(l.b, `(\d+) requests in`, l.report.String())
}
