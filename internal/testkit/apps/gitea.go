// Package apps runs real applications on loopback, with nothing that reaches the network.
package apps

import (
	"bytes"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// User and Password are those of the one account that each application has.
const (
	User     = "ann"
	Password = "kettle-and-teapot-7"
)

const giteaConfig = `RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
PUBLIC_URL_DETECTION = auto
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[repository]
ENABLE_PUSH_CREATE_USER = true
DEFAULT_PUSH_CREATE_PRIVATE = false
[picture]
DISABLE_GRAVATAR = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
`

// Gitea is a running Gitea, with one repository at /ann/project.
type Gitea struct {
	Addr string
	// Token lets the user use the API.
	Token string
	// Commits are the repository's, newest first. Files are some that each of the first few has.
	Commits, Files []string
}

// StartGitea serves the history of a git repository until the test ends. It skips the test if Gitea is not installed.
func StartGitea(t testing.TB, repository string) *Gitea {
	t.Helper()
	installed, err := exec.LookPath("gitea")
	if err != nil {
		t.Skip("gitea is not installed")
	}
	// Gitea will not run as root, and another user may not be able to reach it or a test's directory.
	dir, err := os.MkdirTemp("", "gitea")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	g := &Gitea{Addr: testkit.FreeAddr(t)}
	_, port, _ := net.SplitHostPort(g.Addr)
	config := testkit.Write(t, dir, "app.ini", strings.ReplaceAll(giteaConfig, "{port}", port))
	program := filepath.Join(dir, "gitea")
	testkit.Must(t, os.WriteFile(program, testkit.Read(t, installed), 0o755))
	attributes := new(syscall.SysProcAttr)
	if os.Geteuid() == 0 {
		const nobody = 65534
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		testkit.Must(t, errors.Join(os.Chown(dir, nobody, nobody), os.Chown(config, nobody, nobody)))
	}
	gitea := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, append([]string{"--work-path", dir, "--config", config}, args...)...)
		cmd.Dir, cmd.SysProcAttr = dir, attributes
		cmd.Env = []string{"HOME=" + dir, "USER=gitea", "PATH=" + os.Getenv("PATH")}
		return cmd
	}
	output(t, gitea("migrate"))
	output(t, gitea("admin", "user", "create", "--username", User, "--password", Password, "--email", "ann@example.com", "--must-change-password=false"))
	g.Token = output(t, gitea("admin", "user", "generate-access-token", "--username", User, "--scopes", "all", "--raw"))
	testkit.Daemon(t, g.Addr, gitea("web"))

	Git(t, repository, "push", "http://"+User+":"+g.Token+"@"+g.Addr+"/ann/project.git", "HEAD:refs/heads/main")
	g.Commits = strings.Fields(Git(t, repository, "rev-list", "HEAD"))
	g.Files = strings.Fields(Git(t, repository, "ls-tree", "-r", "--name-only", g.Commits[min(len(g.Commits)-1, 20)]))
	return g
}

// Git runs git in a directory, and returns what it prints.
func Git(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Ann", "-c", "user.email=ann@example.com", "-c", "http.proxy="}, args...)...)
	cmd.Dir = dir
	return output(t, cmd)
}

// output skips the test if the program is not installed.
func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	if errors.Is(cmd.Err, exec.ErrNotFound) {
		t.Skip(cmd.Args[0] + " is not installed")
	}
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &complaints)
	}
	return strings.TrimSpace(string(out))
}
