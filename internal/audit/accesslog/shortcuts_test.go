package accesslog

// Each quick way of reading must give what the plain way does.

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify"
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
		testkit.Equal(t, "the short cut is taken", parseCaddyQuickly(new(parser), inDocker(line+"\n"), &wrapped), true)
		for _, e := range []Entry{direct, wrapped} {
			testkit.Equal(t, "URI of "+line, e.URI, uri)
			testkit.Equal(t, "User-Agent of "+line, e.UserAgent, header.Get("User-Agent"))
			testkit.Equal(t, "status of "+line, e.Status, 200)
			testkit.Equal(t, "headers of "+line, reflect.DeepEqual(e.Detail.Headers(), header), true)
			testkit.Equal(t, "hints of "+line, reflect.DeepEqual(new(BrowserHeaders).Read(e.Detail)["Sec-Ch-Ua"], header["Sec-Ch-Ua"]), true)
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

func TestJSONIsReadAsTheStandardLibraryReadsIt(t *testing.T) {
	values := []string{`1`, `-2.5e3`, `true`, `""`, `"é\u00e9"`, `"}\"]\\"`, `[]`, `{ }`, `[1, "],", {"a" : ["{"]}]`, `{"a":{"b":null}}`}
	spaces := []string{"", "", " ", "\t "}
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	for range 2000 {
		var members []string
		for key := range random.IntN(5) {
			members = append(members, fmt.Sprintf(`%s"key%d"%[1]s:%[3]s%s%[3]s`, pick(spaces), key, pick(spaces), pick(values)))
		}
		text := "{" + strings.Join(members, ",") + "}"
		var want map[string]json.RawMessage
		testkit.Must(t, json.Unmarshal([]byte(text), &want))

		r := jsonReader{s: text}
		got := r.appendMembers(nil)
		testkit.Equal(t, "members of "+text, len(got), len(want))
		testkit.Equal(t, "what is left of "+text, text[r.i:], "")
		testkit.Equal(t, "broken: "+text, r.isBroken, false)
		for _, m := range got {
			testkit.Equal(t, m.key+" of "+text, strings.TrimSpace(m.value), string(want[m.key]))
		}

		cut := jsonReader{s: text[:1+random.IntN(len(text)-1)]}
		cut.appendMembers(nil)
		testkit.Equal(t, "broken: "+cut.s, cut.isBroken, true)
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

func TestAnEntryAmongOtherLinesCountsTheMemoryThatItHolds(t *testing.T) {
	other := strings.Repeat(`{"level":"info","ts":1,"logger":"tls","msg":"`+strings.Repeat("x", 200)+`"}`+"\n", chunkLines-1)
	entries, _, err := readAll(nil, combined+"\n"+other)
	testkit.Must(t, err)
	testkit.Equal(t, "size", entries[0].size, blockSize)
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

func TestTheHeadersThatAreKeptJudgeABrowserAsAllDo(t *testing.T) {
	type recording struct {
		Method, Scheme string
		Headers        http.Header
	}
	for _, row := range testkit.JSONLines[recording](t, "browsers.jsonl") {
		var e Entry
		testkit.Must(t, new(parser).parse(caddyLine("/", row.Headers), &e))
		request := verify.BrowserRequest{UserAgent: e.UserAgent, Method: row.Method, HTTPS: row.Scheme == "https", Header: row.Headers}
		want := verify.CheckBrowser(&request)
		request.Header = new(BrowserHeaders).Read(e.Detail)
		testkit.Equal(t, fmt.Sprint(row.Headers), verify.CheckBrowser(&request), want)
	}
}

func TestDecimalsAreReadAsParseFloatReadsThem(t *testing.T) {
	for text := range strings.FieldsSeq("0 7 7. .5 0.001234567 1796126406.1234567 1796126406000000000 1e-05 -1 1.2.3 1.. . x") {
		want, _ := strconv.ParseFloat(text, 64)
		if got := parseDecimal(text); math.Abs(got-want) > 1e-15*math.Abs(want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}
