package testkit

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Nginx runs nginx until the test ends, or skips the test if it is not installed.
// http is the content of its http block, which must listen on addr.
func Nginx(t testing.TB, addr, http string) {
	t.Helper()
	program, err := exec.LookPath("nginx")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/nginx")
	}
	if err != nil {
		t.Skip("nginx is not installed")
	}
	dir := t.TempDir()
	config := []string{"daemon off;", "master_process off;", "pid nginx.pid;", "events {}", "http {", "access_log off;"}
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config = append(config, kind+"_temp_path "+filepath.Join(dir, kind)+";")
	}
	path := Write(t, dir, "nginx.conf", strings.Join(append(config, http, "}"), "\n"))
	Daemon(t, addr, exec.Command(program, "-p", dir, "-e", "stderr", "-c", path))
}

// Daemon starts a server, waits until it listens on addr, and ends it with the test.
func Daemon(t testing.TB, addr string, cmd *exec.Cmd) {
	t.Helper()
	log := new(Log)
	cmd.Stdout = log
	cmd.Stderr = log
	Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have exited
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("%s printed:\n%s", cmd.Path, log)
		}
	})
	Eventually(t, cmd.Path+" listens", func() bool { return Listening(addr) })
}
