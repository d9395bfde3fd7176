package verify_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify"
)

const (
	khtml        = " AppleWebKit/537.36 (KHTML, like Gecko) "
	appleKHTML   = " AppleWebKit/605.1.15 (KHTML, like Gecko) "
	onWindows    = "Mozilla/5.0 (Windows NT 10.0; Win64; x64)"
	onMac        = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7)"
	chromeTokens = khtml + "Chrome/150.0.0.0 Safari/537.36"
	stockChrome  = onWindows + chromeTokens
	stockSafari  = onMac + appleKHTML + "Version/18.1 Safari/605.1.15"
	stockFirefox = "Mozilla/5.0 (X11; Ubuntu; Linux x86_64; rv:150.0) Gecko/20100101 Firefox/150.0"
)

var (
	greasedHello = &tls.ClientHelloInfo{CipherSuites: []uint16{0x3a3a, 0x1301}}
	firefoxHello = &tls.ClientHelloInfo{CipherSuites: []uint16{0x1301}, Extensions: []uint16{0, 34, 28}}
	libraryHello = &tls.ClientHelloInfo{CipherSuites: []uint16{0x1301, 0x1a2a}, Extensions: []uint16{0, 28}}
)

// navigation returns Chrome's request for a page, without some headers.
func navigation(without ...string) *verify.BrowserRequest {
	header := http.Header{
		"Accept-Language": {"en"},
		"Sec-Ch-Ua":       {`"Not:A-Brand";v="8", "Chromium";v="150", "Google Chrome";v="150"`},
		"Sec-Fetch-Dest":  {"document"},
		"Sec-Fetch-Mode":  {"navigate"},
		"Sec-Fetch-Site":  {"none"},
	}
	for _, name := range without {
		header.Del(name)
	}
	return &verify.BrowserRequest{
		UserAgent: stockChrome,
		Method:    http.MethodGet,
		HTTPS:     true,
		Header:    header,
		Hello:     verify.NewHello(greasedHello, true),
	}
}

func withoutFetchMetadata() *verify.BrowserRequest {
	return navigation("Sec-Fetch-Dest", "Sec-Fetch-Mode", "Sec-Fetch-Site", "Sec-Ch-Ua")
}

func browserResult(r *verify.BrowserRequest) string {
	b := verify.CheckBrowser(r)
	return strings.TrimSpace(b.String() + " " + b.Signals())
}

func TestOnlyAWholeStockUserAgentIsJudged(t *testing.T) {
	iPhone := func(system, product string) string {
		return "Mozilla/5.0 (iPhone; CPU iPhone OS " + system + " like Mac OS X)" + appleKHTML + product +
			" Mobile/15E148 Safari/604.1"
	}
	android := func(model string) string {
		return "Mozilla/5.0 (Linux; Android 14; " + model + ")" + khtml + "Chrome/150.0.0.0 Mobile Safari/537.36"
	}
	firefox := func(revision, version int) string {
		return fmt.Sprintf("Mozilla/5.0 (Android 14; Mobile; rv:%d.0) Gecko/1.0 Firefox/%d.0", revision, version)
	}
	for want, userAgents := range map[string][]string{
		"plausible": {
			stockChrome, stockSafari, stockFirefox, stockChrome + " Edg/150.0.1.2", stockChrome + " OPR/130.0.0.0",
			"Mozilla/5.0 (X11; CrOS x86_64 14541.0.0)" + chromeTokens, onMac + chromeTokens,
			android("K"), android("moto g (5)"), android("K") + " EdgA/150.0.0.0",
			iPhone("16_4", "Version/16.4"), iPhone("18_6", "CriOS/150.0.1.2"), iPhone("18_6", "FxiOS/150.0"),
			firefox(90, 90), firefox(109, 115), onWindows + khtml + "Chrome/80.0.1.2 Safari/537.36",
		},
		"plausible old_version": {
			iPhone("16_3", "Version/17.0"), iPhone("17_0", "Version/16.3"), iPhone("15_8", "CriOS/150.0.1.2"),
			firefox(89, 89), onWindows + khtml + "Chrome/79.0.1.2 Safari/537.36",
		},
		"suspect impossible_ua": {
			"Mozilla/5.0 (Windows NT 11.0; Win64; x64)" + chromeTokens, "Mozilla/5.0 (Windows 98)" + chromeTokens,
			firefox(109, 120), firefox(140, 150),
		},
		"fake headless": {onWindows + khtml + "HeadlessChrome/150.0.0.0 Safari/537.36"},
		"": {
			"", "curl/8.0", "Mozilla/5.0", "Mozilla/5.0 (", stockChrome + " Vivaldi/7.0", stockChrome + " ",
			stockFirefox + " Waterfox/6", android("Pixel 8; wv"), iPhone("18_6", "GSA/300.0"),
			"Mozilla/5.0 (Windows NT 10.0; Win64; x64; Xbox; Xbox One)" + chromeTokens,
			"Mozilla/5.0 (Web0S; Linux/SmartTV)" + chromeTokens, onMac + appleKHTML,
			"Mozilla/5.0 (X11; Linux x86_64)" + appleKHTML + "Version/60.5 Safari/605.1.15",
		},
	} {
		for _, userAgent := range userAgents {
			r := &verify.BrowserRequest{UserAgent: userAgent, HTTPS: true}
			testkit.Equal(t, userAgent, browserResult(r), want)
			testkit.Equal(t, "Mozilla: "+userAgent, verify.CheckBrowser(r).Mozilla(), strings.HasPrefix(userAgent, "Moz"))
		}
	}
}

func TestSignalsFireOnlyWhereTheRealBrowserWouldDiffer(t *testing.T) {
	type request = verify.BrowserRequest
	library := verify.NewHello(libraryHello, true)
	for _, c := range []struct {
		name   string
		base   *request
		change func(*request)
		want   string
	}{
		{name: "Chrome", base: navigation(), want: "plausible"},
		{name: "no hints", base: navigation("Sec-Ch-Ua"), want: "plausible"},
		{name: "no metadata", base: withoutFetchMetadata(), want: "fake no_fetch_metadata"},
		{name: "some metadata", base: navigation("Sec-Fetch-Site"), want: "fake partial_fetch_metadata"},
		{name: "no language", base: navigation("Accept-Language"), want: "suspect no_language"},
		{name: "empty language", base: navigation(), want: "plausible",
			change: func(r *request) { r.Header.Set("Accept-Language", "") }},
		{name: "a soft signal on an image", base: navigation("Accept-Language"), want: "plausible no_language",
			change: func(r *request) { r.Header.Set("Sec-Fetch-Dest", "image") }},
		{name: "plain HTTP", base: withoutFetchMetadata(), want: "plausible",
			change: func(r *request) { r.HTTPS = false }},
		{name: "a preflight", base: withoutFetchMetadata(), want: "plausible",
			change: func(r *request) { r.Method = http.MethodOptions }},
		{name: "a WebSocket", base: withoutFetchMetadata(), want: "plausible",
			change: func(r *request) {
				r.HTTP1 = true
				r.Header.Set("Upgrade", "WebSocket")
			}},
		{name: "a WebSocket seen through a proxy", base: withoutFetchMetadata(), want: "plausible",
			change: func(r *request) { r.Header.Set("Sec-WebSocket-Key", "x") }},
		{name: "another upgrade", base: withoutFetchMetadata(), want: "fake no_fetch_metadata",
			change: func(r *request) { r.Header.Set("Upgrade", "h2c") }},
		{name: "Safari's download", base: withoutFetchMetadata(), want: "plausible",
			change: func(r *request) { r.UserAgent = stockSafari }},
		{name: "Safari from a library", base: withoutFetchMetadata(), want: "fake no_fetch_metadata,library_hello",
			change: func(r *request) {
				r.UserAgent = stockSafari
				r.Hello = library
			}},
		{name: "Firefox's hello", base: navigation("Sec-Ch-Ua"), want: "plausible",
			change: func(r *request) {
				r.UserAgent = stockFirefox
				r.Hello = verify.NewHello(firefoxHello, true)
			}},
		{name: "HTTP/1.1", base: navigation(), want: "suspect no_h2", change: func(r *request) { r.HTTP1 = true }},
		{name: "HTTP/1.1 with no choice", base: navigation(), want: "plausible",
			change: func(r *request) {
				r.HTTP1 = true
				r.Hello = verify.NewHello(greasedHello, false)
			}},
		{name: "a proxy's connection", base: navigation(), want: "plausible",
			change: func(r *request) {
				r.HTTP1 = true
				r.Hello = library
				r.Proxy = new(verify.ProxyHeaders)
			}},
		{name: "another version's hints", base: navigation(), want: "suspect hints_mismatch",
			change: func(r *request) { r.Header.Set("Sec-Ch-Ua", `"Chromium";v="15"`) }},
		{name: "Firefox with hints", base: navigation(), want: "suspect hints_mismatch",
			change: func(r *request) { r.UserAgent = stockFirefox }},
		{name: "headless hints", base: navigation(), want: "fake headless",
			change: func(r *request) { r.Header.Set("Sec-Ch-Ua", `"HeadlessChrome";v="150", "Chromium";v="150"`) }},
	} {
		if c.change != nil {
			c.change(c.base)
		}
		testkit.Equal(t, c.name, browserResult(c.base), c.want)

		b := verify.CheckBrowser(c.base)
		testkit.Equal(t, c.name+": Fake", b.Fake(), strings.HasPrefix(c.want, "fake"))
		testkit.Equal(t, c.name+": Suspect", b.Suspect(), !strings.HasPrefix(c.want, "plausible"))
		testkit.Equal(t, c.name+": from a log", verify.ParseBrowser(c.base.UserAgent, b.String(), b.Signals()), b)
		for _, name := range verify.BrowserSignalNames() {
			signal, _ := verify.ParseBrowserSignal(name)
			testkit.Equal(t, c.name+": Has "+name, b.Has(signal), strings.Contains(c.want, name))
		}
	}
}

func TestAMissingHeaderCountsOnlyOnceTheProxyHasPassedItOn(t *testing.T) {
	var site verify.ProxyHeaders
	through := func(r *verify.BrowserRequest) string {
		r.Proxy = &site
		return browserResult(r)
	}
	bare := withoutFetchMetadata()
	bare.Header.Del("Accept-Language")
	testkit.Equal(t, "nothing seen yet", through(bare), "plausible")
	testkit.Equal(t, "the proxy drops two", through(navigation("Sec-Fetch-Site", "Accept-Language")), "plausible")
	testkit.Equal(t, "the others are missing", through(bare), "fake no_fetch_metadata")
	testkit.Equal(t, "all arrive", through(navigation()), "plausible")
	testkit.Equal(t, "all are missing", through(bare), "fake no_fetch_metadata,no_language")
}

func TestALogLineWithoutABrowserResultIsJudgedByItsUserAgent(t *testing.T) {
	testkit.Equal(t, "no result", verify.ParseBrowser(stockChrome, "", "").String(), "plausible")
	testkit.Equal(t, "a newer signal", verify.ParseBrowser(stockChrome, "fake", "new,headless").Signals(), "headless")
}

func TestRecordedBrowsersRaiseNoSignalAndRecordedLibrariesDo(t *testing.T) {
	type recording struct {
		Client, Truth, Variant, Scheme, Kind, Method, Proto string
		Headers                                             http.Header
		Hello                                               struct{ Ciphers, Extensions []uint16 }
	}
	counts := map[string]int{}
	for _, row := range testkit.JSONLines[recording](t, "browsers.jsonl") {
		r := &verify.BrowserRequest{
			UserAgent: row.Headers.Get("User-Agent"),
			Method:    row.Method,
			HTTPS:     row.Scheme == "https",
			HTTP1:     strings.HasPrefix(row.Proto, "HTTP/1"),
			Header:    row.Headers,
		}
		if r.HTTPS {
			info := &tls.ClientHelloInfo{CipherSuites: row.Hello.Ciphers, Extensions: row.Hello.Extensions}
			r.Hello = verify.NewHello(info, true)
		}
		b := verify.CheckBrowser(r)
		name := fmt.Sprint(row.Client, " ", row.Variant, " ", row.Scheme, " ", row.Kind)
		switch {
		case row.Truth == "person" && (row.Variant == "" || row.Variant == "nojs" || row.Variant == "rfp"):
			testkit.Equal(t, name, b.Signals(), "")
			counts["unmodified"]++
			if b.String() != "" {
				counts["unmodified and judged"]++
			}
			if row.Client == "webkitgtk" { // the nearest thing to Safari that was recorded
				r.UserAgent = stockSafari
				r.Hello = verify.NewHello(greasedHello, true)
				testkit.Equal(t, name+" as Safari", browserResult(r), "plausible")
			}
		case row.Truth == "person" && row.Client != "links2":
			testkit.Equal(t, name+" is fake", b.Fake(), false)
			counts["modified"]++
		case row.Client == "chromium-headless":
			testkit.Equal(t, name+" is fake", b.Fake(), row.Variant == "")
			counts["headless"]++
		case row.Truth == "script" && r.HTTPS:
			testkit.Equal(t, name+" is suspect", b.Suspect(), true)
			testkit.Equal(t, name+" is fake", b.Fake(), row.Variant != "all")
			counts["libraries"]++
		}
	}
	testkit.Equal(t, "requests", fmt.Sprint(counts),
		"map[headless:117 libraries:135 modified:243 unmodified:336 unmodified and judged:236]")
}

func TestCheckingABrowserDoesNotAllocate(t *testing.T) {
	r := navigation()
	testkit.Equal(t, "allocations", testing.AllocsPerRun(100, func() { verify.CheckBrowser(r) }), 0)
}

func FuzzCheckBrowser(f *testing.F) {
	for _, userAgent := range []string{stockChrome, stockSafari, stockFirefox} {
		f.Add(userAgent, `"Chromium";v="150"`)
	}
	f.Fuzz(func(t *testing.T, userAgent, hints string) {
		r := navigation()
		r.Header.Set("Sec-Ch-Ua", hints)
		r.UserAgent = userAgent
		verify.CheckBrowser(r)
		r.UserAgent += " App/1.0"
		testkit.Equal(t, "with one more token", browserResult(r), "")
	})
}

func BenchmarkCheckBrowser(b *testing.B) {
	r := navigation()
	b.ReportAllocs()
	for b.Loop() {
		verify.CheckBrowser(r)
	}
}
