package proxies

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

const awsRanges = `{"prefixes": [
	{"ip_prefix": "203.0.113.0/25", "service": "EC2"},
	{"ip_prefix": "198.51.100.0/28", "service": "CLOUDFRONT_ORIGIN_FACING"}],
"ipv6_prefixes": [{"ipv6_prefix": "2001:db8:cf::/48", "service": "CLOUDFRONT_ORIGIN_FACING"}]}`

// offline returns a configuration that has Googlebot's list, and the given files in its ranges_dir.
func offline(t *testing.T, files map[string]string) verify.Config {
	dir := t.TempDir()
	testkit.Write(t, dir, "google-common-crawlers.txt", "192.0.2.0/28")
	for name, content := range files {
		testkit.Write(t, dir, name, content)
	}
	return verify.Config{Offline: true, RangesDir: dir}
}

func open(t *testing.T, config verify.Config, words ...string) (*verify.Verifier, *Ranges) {
	t.Helper()
	v, err := verify.New(config)
	testkit.Must(t, err)
	ranges, err := Open(v, words)
	testkit.Must(t, err)
	return v, ranges
}

func googlebotFrom(t *testing.T, v *verify.Verifier, ip string) string {
	id := v.Identify(t.Context(), verify.Request{UserAgent: "Googlebot", Addr: netip.MustParseAddr(ip)})
	return fmt.Sprint(id.Verdict, "/", id.Reason)
}

func listIDs(v *verify.Verifier) string {
	var ids []string
	for _, list := range v.Lists() {
		ids = append(ids, list.ID)
	}
	return fmt.Sprint(ids)
}

func TestOnlyNamedCDNsAreTrustedAndOnlyTheirPublicEdges(t *testing.T) {
	config := offline(t, map[string]string{
		"cloudflare-v4.txt": "198.51.100.240/28",
		"fastly.json":       `{"addresses": ["198.51.100.16/28"]}`,
		"cloudfront.json":   awsRanges,
		"gcore.json":        `{"addresses": ["10.0.0.0/8", "127.0.0.1/32", "198.51.100.32/28"]}`,
	})
	v, ranges := open(t, config, "CloudFront", "gcore", "192.168.1.1")
	testkit.Equal(t, "prefixes", fmt.Sprint(ranges.Prefixes()),
		"[192.168.1.1/32 198.51.100.0/28 2001:db8:cf::/48 198.51.100.32/28]")
	testkit.Equal(t, "lists", listIDs(v), "[cloudflare-v4 cloudfront gcore google-common-crawlers]")
	testkit.Equal(t, "at an edge", googlebotFrom(t, v, "198.51.100.1"), "unverified/proxy_address")
	testkit.Equal(t, "at EC2", googlebotFrom(t, v, "203.0.113.1"), "spoofed/")
	testkit.Equal(t, "through NAT64", ranges.Contains(netip.MustParseAddr("64:ff9b::198.51.100.1")), true)
	testkit.Equal(t, "allocations", testing.AllocsPerRun(10, func() { ranges.Prefixes() }), 0)
}

func TestOwnListMayHoldPrivateNetworksAndIsReread(t *testing.T) {
	dir := t.TempDir()
	for form, text := range testkit.AsSaved("# ours\n10.0.0.0/8\nfd00::/8\n") {
		_, ranges := open(t, offline(t, nil), testkit.Write(t, dir, "proxies.txt", text))
		testkit.Equal(t, form, fmt.Sprint(ranges.Prefixes()), "[10.0.0.0/8 fd00::/8]")
	}

	v, ranges := open(t, offline(t, nil), testkit.Write(t, dir, "proxies.txt", "10.0.0.1"))
	v, err := v.WithCatalogue(bots.Builtin())
	testkit.Must(t, err)
	for _, text := range []string{"10.0.0.2", "0.0.0.0/0", awsRanges} {
		testkit.Write(t, dir, "proxies.txt", text)
		v.Update(t.Context())
		testkit.Equal(t, "after "+text, fmt.Sprint(ranges.Prefixes()), "[10.0.0.2/32]")
	}
	testkit.Contains(t, fmt.Sprint(v.Lists()), "trusted_proxies/1", `write "cloudfront"`)
}

func TestMissProvesNothingUntilANamedListArrivesAndThatListIsStored(t *testing.T) {
	var downloads atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		downloads.Add(1)
		fmt.Fprint(w, `["198.51.100.1"]`)
	}))
	defer server.Close()
	config := offline(t, nil)
	config.Sources = map[string]string{"bunny": server.URL}
	config.Storage = testkit.Storage(t.TempDir())

	v, ranges := open(t, config, "bunny")
	testkit.Equal(t, "prefixes at first", len(ranges.Prefixes()), 0)
	testkit.Equal(t, "a miss at first", googlebotFrom(t, v, "203.0.113.1"), "unverified/list_unavailable")
	v.Update(t.Context())
	v.Wait()
	testkit.Equal(t, "prefixes", fmt.Sprint(ranges.Prefixes()), "[198.51.100.1/32]")
	testkit.Equal(t, "a miss", googlebotFrom(t, v, "203.0.113.1"), "spoofed/")

	_, restarted := open(t, config, "bunny")
	testkit.Equal(t, "prefixes after a restart", fmt.Sprint(restarted.Prefixes()), "[198.51.100.1/32]")
	testkit.Equal(t, "downloads", downloads.Load(), 1)
}

func TestNamedCDNWithoutASourceIsReported(t *testing.T) {
	var log testkit.Log
	config := offline(t, nil)
	config.Log = log.Logger()
	v, _ := open(t, config, "fastly", "fastly")
	testkit.Equal(t, "a miss", googlebotFrom(t, v, "203.0.113.1"), "unverified/list_unavailable")
	testkit.Equal(t, "lists", listIDs(v), "[fastly google-common-crawlers]")
	testkit.Equal(t, "warnings", log.Count("ranges fastly <url|file>"), 1)
}

func TestRealCDNListsLoad(t *testing.T) {
	config := verify.Config{Offline: true, RangesDir: testkit.Corpus(t, "cdn")}
	v, ranges := open(t, config, "fastly", "cloudfront", "gcore", "imperva")
	for _, list := range v.Lists() {
		testkit.Equal(t, list.ID+" is current", list.Current, true)
	}
	for ip, want := range map[string]bool{"151.101.1.1": true, "130.176.88.1": true, "35.180.0.1": false, "205.251.249.1": false} {
		testkit.Equal(t, ip, ranges.Contains(netip.MustParseAddr(ip)), want)
	}
}

func TestWrongWordsAreNamed(t *testing.T) {
	testkit.Must(t, Check([]string{"private_ranges", "::1", "cloudflare", "https://cdn.example/ips", "./missing"}))
	testkit.Fails(t, Check(nil), "at least one CDN", "imperva")
	testkit.Fails(t, Check([]string{"cloudflair"}), `did you mean "cloudflare"`, "./cloudflair")
	testkit.Fails(t, Check([]string{"10.0.0.0/33"}), "not an address or a prefix")
	testkit.Fails(t, Check([]string{"https://"}), "not a URL")

	v, err := verify.New(offline(t, nil))
	testkit.Must(t, err)
	_, err = Open(v, []string{"./missing"})
	testkit.Fails(t, err, "./missing", "existing file")
}
