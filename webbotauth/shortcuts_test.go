package webbotauth

import (
	"testing"

	"github.com/dunglas/httpsfv"

	"github.com/botgate/botgate/internal/testkit"
)

func FuzzInputIsSerialisedAsHTTPSFVWould(f *testing.F) {
	f.Add(`a=("@authority" "signature-agent";key="a");created=1;expires=-02;keyid="k";nonce="a+/=";tag=""`)
	f.Add(`a=(  "x\"y"   "z";sf ); nonce="a\\b\"c";created=007`)
	f.Add(`a=();flag;off=?0;token=t;bytes=:YQ==:;decimal=1.50;created=1;created=2`)
	f.Fuzz(func(t *testing.T, field string) {
		dictionary, err := parseDictionary([]string{field})
		if err != nil {
			return
		}
		member, _ := dictionary.Get("a")
		var s Signature
		if s.parseInput(member) != nil {
			return
		}
		want, err := httpsfv.Marshal(member)
		testkit.Must(t, err)
		testkit.Equal(t, field, s.params, want)
	})
}

func TestAPlainOriginIsReadAsItsOtherSpellingsAre(t *testing.T) {
	for _, kind := range []string{"", "directory", "jwks_uri"} {
		plain, err := parseAgent("https://agent-1.example", kind)
		testkit.Must(t, err)
		other, err := parseAgent("https://Agent-1.example:443/", kind)
		testkit.Must(t, err)
		testkit.Equal(t, "of type "+kind, plain, other)
	}
}
