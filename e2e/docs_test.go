package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func page(t *testing.T, name string) string {
	return string(testkit.Read(t, filepath.Join(testkit.Root(), name)))
}

func pages(t *testing.T) []string {
	entries, err := os.ReadDir("../docs")
	testkit.Must(t, err)
	names := []string{"README.md", "CONTRIBUTING.md", "CHANGELOG.md"}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".md") {
			names = append(names, "docs/"+entry.Name())
		}
	}
	return names
}

func codeBlocks(text, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func TestREADMEsDemoDoesWhatItShows(t *testing.T) {
	t.Parallel()
	runDemo(t, binary, testkit.Root())
}

// runDemo runs the README's demo with one build of Caddy, in a directory that has its files.
func runDemo(t *testing.T, binary, dir string) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	s := newServer(t)
	moved := strings.NewReplacer("8080", s.port(), "go run ./cmd/caddy", binary, "persist_config off", "admin "+s.admin)
	s.path = testkit.Write(t, s.home, "Caddyfile", moved.Replace(string(testkit.Read(t, filepath.Join(dir, "Caddyfile.example")))))
	inDir := func(program string, args ...string) *exec.Cmd {
		cmd := testkit.Command(program, s.home, args...)
		cmd.Dir = dir
		return cmd
	}
	s.Process = testkit.Serve(t, inDir(binary, "run", "--config", s.path))
	s.awaitPassKey()

	demos := codeBlocks(page(t, "README.md"), "console")
	testkit.Equal(t, "demos", len(demos), 7)
	for _, demo := range demos {
		lines := strings.Split(strings.TrimSpace(demo), "\n")
		out, err := inDir("sh", "-c", moved.Replace(strings.TrimPrefix(lines[0], "$ "))).Output()
		testkit.Must(t, err)
		for _, line := range lines[1:] {
			shown, isLog := strings.CutPrefix(line, "log: ")
			if !isLog {
				testkit.Contains(t, string(out), line)
				continue
			}
			var fields map[string]json.RawMessage
			testkit.Must(t, json.Unmarshal([]byte(shown), &fields))
			testkit.Eventually(t, "the last line logged has "+shown, func() bool {
				log := s.Log.String()
				last := log[max(strings.LastIndex(log, "botgate.decisions"), 0):]
				for name, value := range fields {
					if !strings.Contains(last, fmt.Sprintf("%q:%s", name, value)) {
						return false
					}
				}
				return true
			})
		}
	}
}

func TestEveryDocumentedCaddyfileLoadsWithoutWarnings(t *testing.T) {
	t.Parallel()
	for _, name := range pages(t) {
		for _, block := range codeBlocks(page(t, name), "caddyfile") {
			dir := t.TempDir()
			cmd := testkit.Command(binary, dir, "validate", "--config", testkit.Write(t, dir, "Caddyfile", block))
			cmd.Dir, cmd.Env = dir, append(cmd.Env, "STORE_PASSWORD=secret", "NOTIFY_URL=http://127.0.0.1/hook")
			if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), `"level":"warn"`) {
				t.Errorf("%s:\n%s\n%s", name, block, out)
			}
		}
	}
}

func TestDocumentedMetricsExist(t *testing.T) {
	t.Parallel()
	s := start(t, config{options: geoOption(t) + "\nnotify http://" + testkit.FreeAddr(t) + "\nresolvers " + testkit.NewDNS(t).Addr + "\nstore redis://" + testkit.FreeAddr(t) + "\ncatalogue " + testkit.Write(t, t.TempDir(), "bots.toml", newbotEntry), rules: "throttle search 1/d",
		site: "botgate_forward_auth /checks nginx\nrespond ok\n}\nhttp://" + testkit.FreeAddr(t) + " {\nbotgate {\nprotect\n}"})
	s.expect(googlebot, "/", 200, 429)
	s.get(person, "/", "Signature-Agent: a", "Signature-Input: (")
	metrics := s.askAdmin("/metrics")
	documented := strings.ReplaceAll(page(t, "docs/log.md")+page(t, "docs/alerts.yml"), "botgate_forward_auth", "")
	for _, name := range regexp.MustCompile(`botgate_\w+`).FindAllString(documented, -1) {
		testkit.Equal(t, name+" exists", strings.Contains(metrics, "# TYPE "+name+" "), true)
	}
}

func TestAlertRulesFire(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed")
	}
	if out, err := exec.Command("promtool", "test", "rules", "alerts_test.yml").CombinedOutput(); err != nil {
		t.Errorf("%s", out)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, name := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^:)#]*)#?([^:)]*)\)`).FindAllStringSubmatch(page(t, name), -1) {
			target := name
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(name), link[1])
			}
			_, err := os.Stat(filepath.Join(testkit.Root(), target))
			testkit.Must(t, err)
			heading := "(?im)^#+ `?" + strings.ReplaceAll(link[2], "-", "`? `?") + "`?$"
			if link[2] != "" && !regexp.MustCompile(heading).MatchString(page(t, target)) {
				t.Errorf("%s: %s has no heading %s", name, target, link[2])
			}
		}
	}
}
