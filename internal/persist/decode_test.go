package persist

import (
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func TestOnlyAByteOrderMarkChangesTheBytes(t *testing.T) {
	for data, want := range map[string]string{
		"":                      "",
		"a":                     "a",
		"caf\xe9 \xff":          "caf\xe9 \xff",
		"a\x00b\x00":            "a\x00b\x00",
		"\ufeffcaf\xe9":         "caf\xe9",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
	} {
		testkit.Equal(t, data, string(DecodeText([]byte(data))), want)
		testkit.Equal(t, data+" is UTF-16", IsUTF16([]byte(data)), want == "aé")
	}
}
