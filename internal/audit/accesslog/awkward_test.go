package accesslog

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func caddyLine(uri string, header http.Header) string {
	headers, _ := json.Marshal(header)
	return `{"level":"info","ts":1796126406.25,"logger":"http.log.access","request":{"remote_ip":"192.0.2.1",` +
		`"client_ip":"192.0.2.1","method":"GET","host":"a","uri":` + inJSON(uri) + `,"headers":` + string(headers) + `},"status":200}`
}

func TestAwkwardTextIsReadBackFromCaddysLineAndFromDockers(t *testing.T) {
	pieces := []string{`"`, `\`, `\"`, `\\`, `\n`, "\n", "&", "é", "😀", "}", "]", ",", ":", " ", "a", "1234567", `","stream":"stdout"`}
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (s string) {
		for range random.IntN(8) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 3000 {
		uri := "/" + text()
		header := http.Header{"Sec-Ch-Ua": {text(), text()}, "User-Agent": {text()}, "X-Other": {text()}}
		line := caddyLine(uri, header)

		var direct, wrapped Entry
		testkit.Must(t, new(parser).parse(line, &direct))
		testkit.Must(t, new(parser).parse(inDocker(line+"\n"), &wrapped))
		for _, e := range []Entry{direct, wrapped} {
			testkit.Equal(t, "URI of "+line, e.URI, uri)
			testkit.Equal(t, "User-Agent of "+line, e.UserAgent, header.Get("User-Agent"))
			testkit.Equal(t, "status of "+line, e.Status, 200)
			testkit.Equal(t, "headers of "+line, reflect.DeepEqual(e.Detail.Header, header), true)
		}
	}
}

func TestACutOffLineOfCaddysIsReadAlikeInDockers(t *testing.T) {
	line := caddyLine("/a", http.Header{"User-Agent": {`Bot "1"`}})
	for end := range len(line) {
		var direct, wrapped Entry
		directErr := new(parser).parse(line[:end], &direct)
		wrappedErr := new(parser).parse(inDocker(line[:end]+"\n"), &wrapped)
		testkit.Equal(t, "it is read: "+line[:end], wrappedErr == nil, directErr == nil)
		if directErr == nil {
			testkit.Equal(t, line[:end], describe([]Entry{wrapped})[0], describe([]Entry{direct})[0])
		}
	}
}

func TestALineOfCaddysThatLostAMarkIsNotTakenForWhole(t *testing.T) {
	line := caddyLine("/a", http.Header{"User-Agent": {"Bot/1"}})
	for i := range len(line) {
		if !strings.ContainsAny(line[i:i+1], `{}[]:,`) {
			continue
		}
		damaged := line[:i] + line[i+1:]
		for _, text := range []string{damaged, inDocker(damaged + "\n"), line[:i] + `\` + line[i:]} {
			var p parser
			var e Entry
			if p.parse(text, &e) == nil && !p.isCutOff {
				t.Errorf("%s passed in silence as %s", text, describe([]Entry{e}))
			}
		}
	}
}

func TestACombinedLineIsReadAlikeWhateverCameBefore(t *testing.T) {
	heads := []string{
		"192.0.2.1 - -", "192.0.2.2 - -", "192.0.2.x - -", "2001:db8::1 - [a] b", "shop.example 192.0.2.1 - -",
		"198.51.100.7, 192.0.2.1 - -", "crawl.example - -", "a b c d e", "",
	}
	tails := []string{"", ` "203.0.113.9"`, ` host="other.example"`}
	_, request, _ := strings.Cut(combined, " - -")
	random := rand.New(rand.NewPCG(5, 6))
	var used parser
	for range 2000 {
		line := heads[random.IntN(len(heads))] + request + tails[random.IntN(len(tails))]
		var got, want Entry
		testkit.Equal(t, "error of "+line, fmt.Sprint(used.parse(line, &got)), fmt.Sprint(new(parser).parse(line, &want)))
		testkit.Equal(t, line, got, want)
	}
}

func TestLinesThatDependOnEarlierOnesAreReadAcrossChunks(t *testing.T) {
	const fields = "#Fields: date time c-ip cs-uri-stem cs(User-Agent)\n"
	const swapped = "#Fields: date time cs-uri-stem c-ip cs(User-Agent)\n"
	part := "2026-12-25T10:00:00.1Z stdout P " + combined[:9] + "\n"
	rest := "2026-12-25T10:00:00.1Z stdout F " + combined[9:] + "\n"

	for _, before := range []int{chunkLines - 2, chunkLines - 1, chunkLines, 3*chunkLines - 1, 20*chunkLines - 1} {
		got, _, err := read(strings.Repeat(combined+"\n", before) + part + rest + combined)
		testkit.Must(t, err)
		testkit.Equal(t, "a split line", strings.Join(got, "\n")+"\n", strings.Repeat(parsed+"\n", before+2))

		got, summary, err := read(fields + strings.Repeat("2026-12-01 12:00:05 192.0.2.1 /a Bot/1\n", before) +
			swapped + strings.Repeat("2026-12-01 12:00:05 /a 192.0.2.1 Bot/1\n", before) + "\nx")
		testkit.Must(t, err)
		testkit.Equal(t, "new columns", strings.Join(got, "\n")+"\n",
			strings.Repeat("2026-12-01T12:00:05 192.0.2.1 |GET /a|0 0 0s|Bot/1\n", 2*before))
		testkit.Contains(t, strings.Join(summary.Problems, ""), fmt.Sprintf("line %d:", 2*before+4))
	}
}
