package testkit

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// firefoxPreferences keep it off the network: all but localhost goes to a proxy that is not there.
const firefoxPreferences = `
user_pref("network.proxy.type", 1);
user_pref("network.proxy.http", "127.0.0.1");
user_pref("network.proxy.http_port", PORT);
user_pref("network.proxy.ssl", "127.0.0.1");
user_pref("network.proxy.ssl_port", PORT);
user_pref("network.proxy.failover_direct", false);
user_pref("network.proxy.allow_bypass", false);
user_pref("network.dns.forceResolve", "127.0.0.1");
user_pref("network.trr.mode", 5);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("app.update.enabled", false);
user_pref("app.normandy.enabled", false);
user_pref("extensions.update.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("browser.download.folderList", 2);
user_pref("browser.download.dir", "HOME");
`

// Firefox opens a URL on localhost in headless Firefox, until the test ends. Its page must report back by itself.
func Firefox(t testing.TB, url string) {
	t.Helper()
	binary, err := exec.LookPath("firefox-esr")
	if err != nil {
		t.Skip("firefox-esr is not installed")
	}
	home, err := os.MkdirTemp("", "firefox") // not t.TempDir, which fails the test if a child is still writing there
	Must(t, err)
	_, port, _ := net.SplitHostPort(FreeAddr(t))
	Write(t, home, "user.js", strings.NewReplacer("PORT", port, "HOME", home).Replace(firefoxPreferences))
	cmd := Command(binary, home, "--headless", "--no-remote", "--profile", home, url)
	cmd.Env = append(cmd.Env, "HOME="+home)
	Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // its children end with it
		_ = cmd.Wait()
		_ = os.RemoveAll(home)
	})
}
