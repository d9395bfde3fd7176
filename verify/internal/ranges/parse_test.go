package ranges

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

var agentList = Source{Service: "Agent"}

// formats all hold the same two prefixes.
var formats = map[string]string{
	"prefixes JSON": `{"creationTime": "2026-01-01T00:00:00", "prefixes": [{"ipv4Prefix": "192.0.2.0/24"},` + "\n" + `{"ipv6Prefix": "2001:db8::1/128"}]}`,
	"nested JSON":   `{"version": 1e999, "probes": {"eu": ["192.0.2.0/24"], "us": [{"ip": "2001:DB8::1"}]}}`,
	"noted JSON":    "# saved by hand\n// from the docs\n[\"192.0.2.0/24\", \"2001:db8::1\"]",
	"lines":         "# ours\n192.0.2.7/24 # host bits\n::ffff:192.0.2.0/120\n2001:db8::1\n",
	"geofeed":       "192.0.2.0/24,US,US-CA,Menlo Park,\n2001:db8::1/128,IE,,,\n",
	"table":         "Our probes\nname;address\n\"eu\";\"192.0.2.0/24\"\nus;2001:db8::1\n",
	"host names":    "eu.probe.example 192.0.2.0/24\nus.probe.example 2001:db8::1\n",
	"HTML":          "<html><p>You are 198.51.100.1</p>\n<pre><code>{&quot;prefixes&quot;: [{&quot;ip_prefix&quot;: <b>&quot;192.0.2.0/24&quot;</b>}, &quot;2001:db8::1&quot;]}</code></pre>",
	"SAIL": `[[prefix_sets]]
name = "a"
ipv4_prefixes = ["192.0.2.0/24"]
ipv6_prefixes = ["2001:db8::1"]
[[prefix_sets]]
name = "b"
ipv4_prefixes = ["198.51.100.1"]
[[services]]
name = "Agent"
prefix_sets = ["a"]
`,
}

func TestEveryFormatAsPeopleSaveIt(t *testing.T) {
	for format, clean := range formats {
		for form, text := range testkit.AsSaved(clean) {
			got, err := agentList.parse([]byte(text))
			testkit.Equal(t, format+", "+form, fmt.Sprint(got, err), "[192.0.2.0/24 2001:db8::1/128] <nil>")
		}
	}
}

func TestBadListsAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                 "empty",
		`{"prefixes": []}`: "empty",
		`{"prefixes": [{"ipv4Prefix": "192.0.2.0/24"},`: "not valid JSON",
		`{"error": "slow down", "ip": "192.0.2.1"}`:     "error message",
		"<h1>403</h1><code>192.0.2.1</code>":            "HTML page",
		"Access denied for 192.0.2.1":                   "line 1",
		"\n192.0.2.1\n192.0.2.0/33":                     `line 3: "192.0.2.0/33"`,
		"192.0.2.256\n192.0.2.1":                        "line 1",
		"8.0.0.0/9":                                     "too wide",
		"2001::/23":                                     "too wide",
		"::ffff:0:0/96":                                 "too wide",
		"[[prefix_sets]]\nname = 'a'":                   `service "Agent"`,
	} {
		_, err := agentList.parse([]byte(text))
		testkit.Fails(t, err, want)
	}
}

func TestNoShapeOfListExhaustsMemory(t *testing.T) {
	const size = 4 << 20
	fill := func(start, unit string) string { return start + strings.Repeat(unit, size/len(unit)) }
	for text, want := range map[string]string{
		fill("[[prefix_sets]]\na = ", "["):          "32 levels deep",
		fill("[[prefix_sets]]\na = ", "{a="):        "32 levels deep",
		fill("[[prefix_sets]]\n", "a."):             "32 levels deep",
		fill("[[prefix_sets]]\na = [", "1,"):        "300000 values",
		fill("", "["):                               "32 levels deep",
		fill(`{"service": 1, "prefixes": [`, "{},"): "1000000 values",
		fill("", "<code>a"):                         "HTML page",
		fill("", "<code>a</code>"):                  "HTML page",
		fill("", "<b><p>"):                          "HTML page",
		fill("", "a,"):                              "2000000 words",
		fill("", "\n"):                              "empty",
	} {
		allocated := testkit.AllocatedMiB(func() {
			_, err := Source{Service: "Agent", Kind: CDN}.parse([]byte(text))
			testkit.Fails(t, err, want)
		})
		testkit.AtMost(t, fmt.Sprintf("MiB for %.40q", text), allocated, 64)
	}
}

func TestRealListsLoad(t *testing.T) {
	paths, err := filepath.Glob(testkit.Corpus(t, "range*/*"))
	testkit.Must(t, err)
	sizes := map[string]int{}
	for _, path := range paths {
		prefixes, err := Source{}.parse(testkit.Read(t, path))
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
		sizes[filepath.Base(path)] = len(prefixes)
	}
	for name, want := range map[string]int{"google-common-crawlers.json": 315, "ahrefs-crawler-ips.json": 9870, "meta-as32934.txt": 1049} {
		testkit.Equal(t, name, sizes[name], want)
	}
}

func TestNarrowestPrefixIsTheEvidence(t *testing.T) {
	set := NewSet([]netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("::ffff:192.0.2.0/126"), netip.MustParsePrefix("10.0.0.0/9"), {}})
	for addr, want := range map[netip.Addr]string{
		netip.MustParseAddr("192.0.2.1"):      "192.0.2.0/30",
		netip.MustParseAddr("192.0.2.9"):      "192.0.2.0/24",
		netip.MustParseAddr("192.0.3.1"):      "",
		netip.MustParseAddr("10.127.255.255"): "10.0.0.0/9",
		netip.MustParseAddr("10.128.0.0"):     "",
		{}:                                    "",
	} {
		got, _ := set.Find(addr)
		testkit.Equal(t, addr.String(), got, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range formats {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		prefixes, err := agentList.parse(data)
		testkit.Equal(t, "either prefixes or an error", len(prefixes) > 0, err == nil)
		set := NewSet(prefixes)
		for _, p := range prefixes {
			if _, ok := set.Find(p.Addr()); !ok || p.Bits() < widestIPv4 {
				t.Errorf("%s is too wide, or is not in its own set", p)
			}
		}
	})
}

func BenchmarkFind(b *testing.B) {
	for _, size := range []int{1000, 10_000} {
		var prefixes []netip.Prefix
		for i := range size {
			prefixes = append(prefixes, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i * 7), byte(i >> 8), 0}), 27))
		}
		set := NewSet(prefixes)
		b.Run(fmt.Sprint("prefixes=", size), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				set.Find(prefixes[i%size].Addr())
			}
		})
	}
}
