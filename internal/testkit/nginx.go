package testkit

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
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

// PHP runs php-fpm until the test ends, and returns its address. It skips the test if that is not installed.
func PHP(t testing.TB) string {
	t.Helper()
	programs, _ := filepath.Glob("/usr/sbin/php-fpm*") // Debian's name ends in the version
	if programs == nil {
		t.Skip("php-fpm is not installed")
	}
	addr, dir := FreeAddr(t), t.TempDir()
	config := fmt.Sprintf("error_log = %s/log\n[www]\nlisten = %s\npm = static\npm.max_children = 4\n", dir, addr)
	cmd := exec.Command(programs[0], "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", Write(t, dir, "fpm.conf", config))
	Daemon(t, addr, cmd)
	t.Cleanup(func() { // killed, it would leave its workers behind
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	return addr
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
