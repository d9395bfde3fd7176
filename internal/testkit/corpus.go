// Package testkit holds the real parts that tests share: a DNS server, a Redis,
// storage on disk, a clock and the corpus of real data.
package testkit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Root returns the project's directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

func corpusDir() string {
	dir := cmp.Or(os.Getenv("BOTGATE_CORPUS"), "../shared/data")
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(Root(), dir)
}

// HasCorpus reports whether the corpus of real data, which is not part of the project, is present.
func HasCorpus() bool {
	_, err := os.Stat(corpusDir())
	return err == nil
}

// Corpus returns a path in the corpus, and skips the test where it is absent.
func Corpus(t testing.TB, name string) string {
	t.Helper()
	if !HasCorpus() {
		t.Skipf("no corpus of real data at %s; set BOTGATE_CORPUS to run this test", corpusDir())
	}
	return filepath.Join(corpusDir(), name)
}

// Read returns a file's content.
func Read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Write replaces a file in one step, and returns its path.
func Write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o750))
	Must(t, os.WriteFile(path+"~", []byte(content), 0o600))
	Must(t, os.Rename(path+"~", path))
	return path
}

// JSON reads a corpus file that holds one value.
func JSON[T any](t testing.TB, name string) T {
	t.Helper()
	var value T
	Must(t, json.Unmarshal(Read(t, Corpus(t, name)), &value))
	return value
}

// JSONLines reads a corpus file that holds a value on each line.
func JSONLines[T any](t testing.TB, name string) []T {
	t.Helper()
	var rows []T
	for line := range bytes.Lines(Read(t, Corpus(t, name))) {
		var row T
		Must(t, json.Unmarshal(line, &row))
		rows = append(rows, row)
	}
	return rows
}
