package persist

import (
	"path/filepath"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func TestUnreadableFileIsSetAsideWhole(t *testing.T) {
	for content, cause := range map[string]string{
		`{"version":1,"data":[1`:   "corrupt",
		`{"version":1,"data":"x"}`: "corrupt",
		`{"version":2,"data":[1]}`: "version 2",
		"":                         "corrupt",
	} {
		dir := t.TempDir()
		var log testkit.Log
		testkit.Write(t, dir, "state", content)
		file := StateFile[[]int]{testkit.Storage(dir), "state", 1}

		document, err := file.Load(t.Context(), log.Logger())
		testkit.Must(t, err)
		testkit.Equal(t, "document", document, nil)
		testkit.Contains(t, log.String(), "set aside", cause)

		testkit.Must(t, file.Save(t.Context(), []int{7}))
		document, err = file.Load(t.Context(), log.Logger())
		testkit.Must(t, err)
		testkit.Equal(t, "saved value", (*document)[0], 7)
		aside, _ := filepath.Glob(filepath.Join(dir, "state.unreadable-*"))
		testkit.Equal(t, "what was set aside", string(testkit.Read(t, aside[0])), content)
	}
}
