// Package browser checks whether a request behaves like the browser that its User-Agent names.
//
// A request can contradict that claim but never prove it. Each contradiction is a signal. Only
// the exact User-Agents of stock Chrome, Edge, Opera, Firefox and Safari are judged, and evidence
// that is unknown, or that a proxy may have changed, raises no signal.
package browser

import (
	"net/http"
	"strings"
	"sync/atomic"
)

// Request is the evidence. verify.BrowserRequest describes the fields.
type Request struct {
	UserAgent string
	Method    string
	HTTPS     bool
	HTTP1     bool
	Header    http.Header
	Hello     Hello
	Proxy     *ProxyHeaders
}

// Result is what Check found. It is zero unless the request names a stock browser.
type Result struct {
	Signals    Signals
	Stock      bool
	Navigation bool
}

// headers is a set of the headers whose absence is a signal.
type headers uint32

const (
	fetchSite headers = 1 << iota
	fetchMode
	fetchDest
	acceptLanguage

	fetchMetadata = fetchSite | fetchMode | fetchDest
	allHeaders    = fetchMetadata | acceptLanguage
)

// ProxyHeaders remembers which headers have come through a site's proxy.
type ProxyHeaders struct{ seen atomic.Uint32 }

// learn adds a request's headers, and returns all that have been seen.
func (p *ProxyHeaders) learn(present headers) headers {
	seen := headers(p.seen.Load())
	if present&^seen != 0 { // nearly every request only reads, so cores do not contend
		p.seen.Or(uint32(present))
	}
	return seen | present
}

// Check judges a request.
func Check(r *Request) Result {
	c := parseClaim(r.UserAgent)
	if c.engine == noEngine {
		return Result{}
	}
	result := Result{Signals: userAgentSignals(c), Stock: true, Navigation: true}
	if r.Header == nil {
		return result
	}

	dest := r.Header["Sec-Fetch-Dest"]
	result.Navigation = len(dest) == 0 || dest[0] == "document"
	present := presentHeaders(r.Header)
	expected := allHeaders
	if r.Proxy != nil {
		expected = r.Proxy.learn(present)
	}
	missing := expected &^ present
	if isReport(r) {
		missing = 0
	}

	result.Signals |= hintSignals(c, r.Header["Sec-Ch-Ua"])
	if missing&acceptLanguage != 0 {
		result.Signals |= NoLanguage
	}
	if c.modern() && r.HTTPS { // browsers send no fetch metadata over plain HTTP
		result.Signals |= connectionSignals(r)
		if missing&fetchMetadata != 0 && !mayOmitFetchMetadata(r, c, result.Signals) {
			result.Signals |= fetchMetadataSignal(present)
		}
	}
	return result
}

func userAgentSignals(c claim) Signals {
	var signals Signals
	if c.headless {
		signals |= Headless
	}
	if c.impossible {
		signals |= ImpossibleUA
	}
	if !c.modern() {
		signals |= OldVersion
	}
	return signals
}

func presentHeaders(header http.Header) headers {
	var present headers
	for bit, name := range [...]string{"Sec-Fetch-Site", "Sec-Fetch-Mode", "Sec-Fetch-Dest", "Accept-Language"} {
		if len(header[name]) > 0 {
			present |= 1 << bit
		}
	}
	return present
}

// hintSignals reads Sec-CH-UA. Its absence means nothing: Chromium often leaves it out.
func hintSignals(c claim, values []string) Signals {
	var signals Signals
	for _, brands := range values {
		if strings.Contains(brands, "HeadlessChrome") {
			signals |= Headless
		}
		if _, rest, ok := strings.Cut(brands, `"Chromium";v="`); ok {
			s := scanner{rest: rest}
			if c.engine != chromium || s.number() != c.version.major {
				signals |= HintsMismatch
			}
		}
	}
	return signals
}

func connectionSignals(r *Request) Signals {
	if r.Proxy != nil { // the connection is the proxy's
		return 0
	}
	var signals Signals
	if r.Hello.library {
		signals |= LibraryHello
	}
	if r.HTTP1 && r.Hello.offersH2 && !isUpgrade(r) { // browsers open WebSockets over HTTP/1.1
		signals |= NoH2
	}
	return signals
}

// isReport reports whether a request is one that a browser makes by itself, to tell of a
// policy's violation or a network error. No page makes it, so it lacks a page's headers.
func isReport(r *Request) bool {
	if r.Method != http.MethodPost {
		return false
	}
	mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	return mediaType == "application/reports+json" || mediaType == "application/csp-report"
}

// isUpgrade reports whether a request opens a WebSocket. Java's client sends "Upgrade: h2c", which does not count.
func isUpgrade(r *Request) bool {
	protocols := r.Header["Upgrade"]
	return r.Method == http.MethodConnect || len(protocols) > 0 && strings.EqualFold(protocols[0], "websocket")
}

// mayOmitFetchMetadata reports whether the real browser might send this request without those headers.
func mayOmitFetchMetadata(r *Request, c claim, found Signals) bool {
	// A proxy may drop Upgrade, which is for one hop only, and still pass on the WebSocket's key.
	if r.Method == http.MethodOptions || isUpgrade(r) || len(r.Header["Sec-Websocket-Key"]) > 0 {
		return true
	}
	// WebKit omits them on downloads and service worker updates, and Firefox in Reader View.
	// So those two are excused if the rest of the request looks right.
	return c.engine != chromium && found&(NoLanguage|NoH2|LibraryHello) == 0
}

func fetchMetadataSignal(present headers) Signals {
	if present&fetchMetadata == 0 {
		return NoFetchMetadata
	}
	return PartialFetchMetadata
}
