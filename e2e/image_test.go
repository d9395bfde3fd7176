//go:build !race

package e2e

// This runs the Dockerfile's steps without Docker: each stage is a directory, and the
// machine's Go and xcaddy stand in for the builder's. The base images are not tested.

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func TestDockerfilesStepsBuildACaddyThatRunsTheDemo(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("xcaddy"); err != nil {
		t.Skip("xcaddy is not on PATH; run: go install github.com/caddyserver/xcaddy/cmd/xcaddy@v0.4.5")
	}
	image := runDockerfile(t)

	built := filepath.Join(image, "usr/bin/caddy") // the one that the base image starts

	version, err := testkit.Command(built, t.TempDir(), "version").Output()
	testkit.Must(t, err)
	testkit.Contains(t, page(t, "go.mod"), "github.com/caddyserver/caddy/v2 "+strings.Fields(string(version))[0]+"\n")
	runDemo(t, built, testkit.Root())
}

// absolutePath finds the start of a path in a command, alone or after "=".
var absolutePath = regexp.MustCompile(`([ =])/`)

// runDockerfile returns the directory of the last stage.
func runDockerfile(t *testing.T) string {
	stages := map[string]string{}
	var root string
	for line := range strings.Lines(page(t, "Dockerfile")) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0 || strings.HasPrefix(line, "#"):
		case words[0] == "FROM":
			root = t.TempDir()
			stages[words[len(words)-1]] = root
			testkit.Must(t, os.MkdirAll(filepath.Join(root, "usr/bin"), 0o750))
		case words[0] == "COPY" && words[1] == ".":
			copyContext(t, filepath.Join(root, words[2]))
		case words[0] == "COPY" && strings.HasPrefix(words[1], "--from="):
			from := stages[strings.TrimPrefix(words[1], "--from=")]
			testkit.Must(t, os.Link(filepath.Join(from, words[2]), filepath.Join(root, words[3])))
		case words[0] == "RUN":
			command := absolutePath.ReplaceAllString(strings.TrimPrefix(line, "RUN "), "${1}"+root+"/")
			cmd := exec.Command("sh", "-c", command)
			cmd.Dir = root
			// With its own flags, xcaddy could not use Go's build cache, and would compile all of Caddy again.
			cmd.Env = append(os.Environ(), "XCADDY_GO_BUILD_FLAGS=-ldflags=-s")
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", command, err, out)
			}
		default:
			t.Fatalf("this test cannot run the step %q", line)
		}
	}
	return root
}

// copyContext copies the project's files, but for those that .dockerignore lists.
func copyContext(t *testing.T, to string) {
	ignored := strings.Fields(page(t, ".dockerignore"))
	if strings.ContainsAny(strings.Join(ignored, ""), "*?[!#") {
		t.Fatal("this test reads only plain paths in .dockerignore")
	}
	testkit.Must(t, fs.WalkDir(os.DirFS(testkit.Root()), ".", func(name string, entry fs.DirEntry, err error) error {
		isIgnored := slices.Contains(ignored, name)
		switch {
		case err != nil:
			return err
		case isIgnored && entry.IsDir():
			return fs.SkipDir
		case !isIgnored && entry.Type().IsRegular():
			testkit.Write(t, to, name, page(t, name))
		}
		return nil
	}))
}
