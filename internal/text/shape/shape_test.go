package shape

import (
	"fmt"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func unmarshal(text string) error {
	var document struct{}
	return UnmarshalTOML([]byte(text), &document)
}

func TestCostlyShapesAreRefusedBeforeTheyAreParsed(t *testing.T) {
	// No kind of string may hide what follows it.
	const strs = "s = ['\\', \"\\\"#\", '''a\n'''', \"\"\"\\\"\"\"\"\"\", '', \"\"] # it's\n"
	for text, want := range map[string]string{
		"a = " + strings.Repeat("[", 3_000_000):           "32 levels deep",
		"a = " + strings.Repeat("{a=", 5000):              "32 levels deep",
		strings.Repeat("a.", 1_000_000) + "a = 1":         "32 levels deep",
		"[" + strings.Repeat(`"," . `, 100) + "a]":        "32 levels deep",
		"a = [" + strings.Repeat("1,", 400_000) + "]":     "over 300000 values",
		numbered("k%d = []\n", 2000):                      "over 1000 keys",
		numbered("k%d = [\n[1]]\n", 2000):                 "over 1000 keys",
		"a = {" + numbered("k%d = {}, ", 2000) + "z = 1}": "over 1000 keys",
		numbered("[k%d]\n", 7000):                         "over 6000 tables",
		numbered("[[k%d]]\n", 7000):                       "over 6000 tables",
	} {
		testkit.Fails(t, unmarshal(strs+text), want)
	}
	testkit.Must(t, unmarshal(strs))
	testkit.Fails(t, CheckJSON([]byte(strings.Repeat(`{"a":`, 33))), "32 levels deep")
	testkit.Fails(t, CheckJSON([]byte("["+strings.Repeat("{},", 600_000))), "over 1000000 values")
}

func TestLargeOrdinaryDocumentsAreRead(t *testing.T) {
	testkit.Must(t, unmarshal(numbered("[[bot]]\nid = 'a.b[%d'\nlists = ['a', 'b']\n[bot.inconclusive]\n", 5000)))
	testkit.Must(t, unmarshal("bot = ["+numbered("{id = '%d', reads = 1.5}, ", 5000)+"]"))
	testkit.Must(t, CheckJSON([]byte("["+numbered(`{"prefix": "10.0.0.%d"},`, 250_000)+"0]")))
}

func TestASyntaxErrorNamesItsLine(t *testing.T) {
	testkit.Fails(t, unmarshal("a = 1\nb = ?\n"), "line 2")
}
