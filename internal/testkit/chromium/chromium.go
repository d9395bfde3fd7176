// Package chromium drives the system's Chromium in tests. It is apart from testkit so that
// other tests do not link its driver. Every host name resolves to 127.0.0.1, and any certificate is accepted.
package chromium

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/proto"

	"github.com/botgate/botgate/internal/testkit"
)

// Options are a browser's settings. The zero value is headless Chromium as it comes.
type Options struct {
	// OrdinaryName sends Chrome's User-Agent in place of HeadlessChrome's.
	OrdinaryName bool
	NoScripts    bool
	NoCookies    bool
	Dark         bool
	// Language is what Accept-Language asks for. Default: English.
	Language string
	// Width and Height are those of the page, in pixels. Default: 1280 by 800.
	Width, Height int
}

// Tab is one tab of a browser. Its methods end the test if they fail.
type Tab struct {
	// Page is the driver's page, for whatever the methods do not cover.
	Page *rod.Page

	t       testing.TB
	options Options
}

// Start runs Chromium with an empty profile until the test ends, and returns a tab.
// It skips the test if Chromium is not installed.
func Start(t testing.TB, options Options) *Tab {
	t.Helper()
	binary, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on the PATH; install it to run this test")
	}
	profile, err := os.MkdirTemp("", "chromium")
	testkit.Must(t, err)
	// Not t.TempDir, which fails the test if a child process is still writing there.
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	if options.NoCookies {
		const block = `{"profile": {"default_content_setting_values": {"cookies": 2}}}`
		testkit.Write(t, profile, filepath.Join("Default", "Preferences"), block)
	}

	log := new(testkit.Log)
	cmd := exec.Command(binary, append(flags(t, binary, options), "--user-data-dir="+profile)...)
	cmd.Stderr = log
	cmd.WaitDelay = time.Second
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // its children end with it
		_ = cmd.Wait()
	})
	listening := regexp.MustCompile(`DevTools listening on (\S+)\n`)
	testkit.Eventually(t, "Chromium listens", func() bool { return listening.MatchString(log.String()) })

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	browser := rod.New().Context(ctx).NoDefaultDevice().ControlURL(listening.FindStringSubmatch(log.String())[1])
	testkit.Must(t, browser.Connect())
	return newTab(t, browser, options)
}

func flags(t testing.TB, binary string, options Options) []string {
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * 127.0.0.1", "--ignore-certificate-errors", "--remote-debugging-port=0",
	}
	if os.Geteuid() == 0 { // Chromium refuses to run its sandbox as root
		flags = append(flags, "--no-sandbox")
	}
	if options.Language != "" {
		flags = append(flags, "--accept-lang="+options.Language)
	}
	if options.OrdinaryName {
		flags = append(flags, "--user-agent="+ordinaryName(t, binary))
	}
	return flags
}

// ordinaryName returns the User-Agent that this Chromium sends when it has a window.
func ordinaryName(t testing.TB, binary string) string {
	output, err := exec.Command(binary, "--version").Output()
	testkit.Must(t, err)
	major := regexp.MustCompile(`\d+`).Find(output)
	return fmt.Sprintf(
		"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%s.0.0.0 Safari/537.36", major)
}

func newTab(t testing.TB, browser *rod.Browser, options Options) *Tab {
	t.Helper()
	page, err := browser.Page(proto.TargetCreateTarget{})
	testkit.Must(t, err)
	testkit.Must(t, proto.EmulationSetScriptExecutionDisabled{Value: options.NoScripts}.Call(page))
	testkit.Must(t, page.SetViewport(&proto.EmulationSetDeviceMetricsOverride{
		Width:  cmp.Or(options.Width, 1280),
		Height: cmp.Or(options.Height, 800),
	}))
	scheme := &proto.EmulationMediaFeature{Name: "prefers-color-scheme", Value: "light"}
	if options.Dark {
		scheme.Value = "dark"
	}
	testkit.Must(t, proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{scheme}}.Call(page))
	return &Tab{Page: page, t: t, options: options}
}

// NewTab opens another tab of the same browser.
func (tab *Tab) NewTab() *Tab { return newTab(tab.t, tab.Page.Browser(), tab.options) }

// SetUserAgent gives the tab another name, and so makes it another client.
func (tab *Tab) SetUserAgent(userAgent string) {
	tab.t.Helper()
	testkit.Must(tab.t, proto.NetworkSetUserAgentOverride{UserAgent: userAgent, AcceptLanguage: cmp.Or(tab.options.Language, "en")}.Call(tab.Page))
}

// Open goes to a URL. Follow it with WaitFor.
func (tab *Tab) Open(url string) {
	tab.t.Helper()
	testkit.Must(tab.t, tab.Page.Navigate(url))
}

// evaluate works even when the page's own scripts are off. It fails while one page replaces another.
func (tab *Tab) evaluate(expression string) (string, error) {
	reply, err := proto.RuntimeEvaluate{Expression: expression, ReturnByValue: true}.Call(tab.Page)
	if err != nil {
		return "", err
	}
	if reply.ExceptionDetails != nil {
		return "", fmt.Errorf("%s: %s", expression, reply.Result.Description)
	}
	return reply.Result.Value.String(), nil
}

// Eval returns the value of a JavaScript expression, as text. The page must stay meanwhile:
// use Leave for a script that leads to another page, and a Wait method while one is on its way.
func (tab *Tab) Eval(expression string) string {
	tab.t.Helper()
	value, err := tab.evaluate(expression)
	testkit.Must(tab.t, err)
	return value
}

// URL returns the address that the tab shows.
func (tab *Tab) URL() string { return tab.Eval("location.href") }

// WaitUntil waits until a page has loaded on which a JavaScript condition is true.
func (tab *Tab) WaitUntil(condition string) {
	tab.t.Helper()
	testkit.Eventually(tab.t, condition, func() bool {
		holds, err := tab.evaluate(`document.readyState == "complete" && (` + condition + `)`)
		return err == nil && holds == "true"
	})
}

// WaitFor waits until a page has loaded that shows some text.
func (tab *Tab) WaitFor(text string) {
	tab.t.Helper()
	tab.WaitUntil(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// WaitForQuery waits until a page has loaded whose address has this query, such as "?a=b".
func (tab *Tab) WaitForQuery(query string) {
	tab.t.Helper()
	tab.WaitUntil(fmt.Sprintf("location.search == %q", query))
}

// Leave runs a script that leads to another page, or reloads this one, and waits until that has loaded.
func (tab *Tab) Leave(script string) {
	tab.t.Helper()
	const pageID = "String(performance.timeOrigin)"
	left := tab.Eval(pageID)
	if _, err := tab.evaluate(script); err != nil {
		tab.t.Log(err) // no fault if the page went before it could answer
	}
	tab.WaitUntil(fmt.Sprintf("%s != %q", pageID, left))
}

// Click presses the mouse on the middle of the element that a CSS selector finds.
func (tab *Tab) Click(selector string) {
	tab.t.Helper()
	const middle = `(box => box.x + box.width / 2 + " " + (box.y + box.height / 2))` +
		`(document.querySelector(%q).getBoundingClientRect())`
	var point proto.Point
	_, err := fmt.Sscan(tab.Eval(fmt.Sprintf(middle, selector)), &point.X, &point.Y)
	testkit.Must(tab.t, err)
	testkit.Must(tab.t, tab.Page.Mouse.MoveTo(point))
	testkit.Must(tab.t, tab.Page.Mouse.Click(proto.InputMouseButtonLeft, 1))
}

// Screenshot saves what the tab shows as a PNG file.
func (tab *Tab) Screenshot(path string) {
	tab.t.Helper()
	image, err := tab.Page.Screenshot(false, nil)
	testkit.Must(tab.t, err)
	testkit.Must(tab.t, os.WriteFile(path, image, 0o600))
}
