//go:build !race

package e2e

// This installs the Debian package with dpkg, in a scratch root. There is no systemd, so the test starts Caddy itself.

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// run runs a program in a directory, and returns what it printed.
func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

// scratchRoot is a system that has only dpkg's database, and a user's and a group's file.
type scratchRoot struct {
	t   *testing.T
	dir string
}

func newScratchRoot(t *testing.T) scratchRoot {
	root := scratchRoot{t: t, dir: t.TempDir()}
	for name, text := range map[string]string{
		"var/lib/dpkg/status": "", "var/lib/dpkg/updates/.keep": "", "var/lib/dpkg/info/format": "1\n",
		"etc/passwd": "root:x:0:0::/root:/bin/sh\n", "etc/group": "root:x:0:\nwww-data:x:33:\n",
	} {
		testkit.Write(t, root.dir, name, text)
	}
	testkit.Must(t, os.Remove(root.path("var/lib/dpkg/updates/.keep")))
	return root
}

func (r scratchRoot) path(name string) string { return filepath.Join(r.dir, name) }
func (r scratchRoot) read(name string) string { return string(testkit.Read(r.t, r.path(name))) }

func (r scratchRoot) has(name string) bool {
	_, err := os.Lstat(r.path(name))
	return err == nil
}

func (r scratchRoot) dpkg(args ...string) string {
	r.t.Helper()
	return run(r.t, r.dir, append([]string{"fakeroot", "dpkg", "--root", r.dir, "--log", os.DevNull, "--force-script-chrootless", "--force-depends"}, args...)...)
}

// usualPackage stands in for the caddy package of Debian or of Caddy's own repository.
func usualPackage(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"DEBIAN/control":      "Package: caddy\nVersion: 2.99.0\nArchitecture: all\nMaintainer: none\nDescription: Caddy without botgate\n",
		"DEBIAN/conffiles":    "/etc/caddy/Caddyfile\n",
		"etc/caddy/Caddyfile": "# as shipped\n",
		"usr/bin/caddy":       "stock",
	} {
		testkit.Write(t, dir, "tree/"+name, text)
	}
	run(t, dir, "chmod", "-R", "755", "tree")
	run(t, dir, "dpkg-deb", "--build", "tree", "usual.deb")
	return filepath.Join(dir, "usual.deb")
}

func TestPackageInstallsUpgradesAndIsRemoved(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"dpkg", "deb-systemd-helper", "fakeroot", "useradd"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(program + " is not on PATH")
		}
	}
	dist := t.TempDir()
	cgo := strings.TrimSpace(run(t, dist, "go", "env", "CGO_ENABLED"))
	run(t, testkit.Root(), "env", "ARCHES="+runtime.GOARCH, "DIST="+dist, "BUILD_FLAGS=", "CGO_ENABLED="+cgo, "packaging/build", "v1.2.3-rc1")
	name := "caddy-botgate_1.2.3-rc1_linux_" + runtime.GOARCH
	testkit.Contains(t, run(t, dist, "sha256sum", "--check", "SHA256SUMS"), name+".tar.gz: OK", name+".deb: OK")
	testkit.Contains(t, run(t, dist, "tar", "-tf", name+".tar.gz"), name+"/caddy\n", name+"/docs/getting-started.md", name+"/LICENSE")
	deb := filepath.Join(dist, name+".deb")

	t.Run("on a new system", func(t *testing.T) {
		root := newScratchRoot(t)
		root.dpkg("--install", deb)
		installed := root.path("usr/bin/caddy")
		testkit.Contains(t, run(t, dist, installed, "botgate", "version"), "botgate v1.2.3-rc1\nCaddy v2.")
		testkit.Contains(t, root.dpkg("--status", "caddy"), "+botgate1.2.3~rc1")
		testkit.Contains(t, root.read("etc/passwd")+root.read("etc/group"), ":/var/lib/caddy:", "www-data:x:33:caddy")
		testkit.Equal(t, "the unit is enabled", root.has("etc/systemd/system/multi-user.target.wants/caddy.service"), true)
		testkit.Must(t, testkit.Command(installed, t.TempDir(), "validate", "--config", root.path("etc/caddy/Caddyfile")).Run())
		runDemo(t, installed, root.path("usr/share/botgate"))

		s := newServer(t)
		s.home = root.path("var/lib/caddy")
		s.write(withDashboard("", "respond ok"))
		serve := func() { s.Process = testkit.Serve(t, testkit.Command(installed, s.home, "run", "--config", s.path)) }
		serve()
		s.mustBrake("gptbot", "--for", "1h")
		ref := s.get(impostor, "/").header.Get("Botgate-Ref")
		s.dashboard("", 1)
		testkit.Write(t, root.dir, "etc/caddy/Caddyfile", "# mine\n")
		root.dpkg("--install", deb)
		s.End(os.Interrupt)
		s.http.CloseIdleConnections()
		serve()
		s.dashboard("", 1)
		s.expect(gptbot, "/", 503)
		testkit.Contains(t, s.get(person, "/?find="+ref, "Host: admin.example").body, "403, by deny spoofed")
		s.End(os.Interrupt)

		root.dpkg("--remove", "caddy")
		testkit.Equal(t, "after removal, /usr is there", root.has("usr"), false)
		testkit.Equal(t, "after removal, the Caddyfile", root.read("etc/caddy/Caddyfile"), "# mine\n")
		testkit.Equal(t, "after removal, the state is there", root.has("var/lib/caddy/caddy/botgate"), true)
		root.dpkg("--purge", "caddy")
		for _, name := range []string{"etc/caddy", "var/lib/caddy", "var/log/caddy", "etc/systemd/system/multi-user.target.wants/caddy.service"} {
			testkit.Equal(t, name+" outlasts a purge", root.has(name), false)
		}
	})

	t.Run("in place of the usual package", func(t *testing.T) {
		root, usual := newScratchRoot(t), usualPackage(t)
		root.dpkg("--install", usual)
		testkit.Write(t, root.dir, "etc/caddy/Caddyfile", "# mine\n")
		testkit.Write(t, root.dir, "var/lib/caddy/certificate", "kept")
		testkit.Lacks(t, root.dpkg("--install", deb), "downgrading")
		testkit.Contains(t, run(t, dist, root.path("usr/bin/caddy"), "botgate", "version"), "v1.2.3")
		testkit.Equal(t, "what was there", root.read("etc/caddy/Caddyfile")+root.read("var/lib/caddy/certificate"), "# mine\nkept")
		root.dpkg("--install", usual)
		testkit.Equal(t, "after going back", root.read("usr/bin/caddy")+root.read("etc/caddy/Caddyfile"), "stock# mine\n")
	})
}
