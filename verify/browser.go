package verify

import (
	"crypto/tls"
	"net/http"
	"slices"
	"strings"

	"github.com/botgate/botgate/verify/internal/browser"
)

// BrowserRequest is the evidence on a client that names no bot.
type BrowserRequest struct {
	UserAgent string
	Method    string
	// HTTPS is whether the client used HTTPS, to us or to the proxy.
	HTTPS bool
	// HTTP1 is whether the request came over HTTP/1.0 or HTTP/1.1.
	HTTP1 bool
	// Header is nil if the headers are not known, as in most logs. Then only the User-Agent is judged.
	Header http.Header
	// Hello describes the TLS handshake, if it was seen. It is ignored behind a proxy.
	Hello Hello
	// Proxy is nil if the client connected directly. Otherwise it is the site's own ProxyHeaders.
	Proxy *ProxyHeaders
}

// Hello is a summary of a TLS handshake. The zero Hello raises no signal.
type Hello struct{ summary browser.Hello }

// NewHello summarizes a ClientHello that was sent to a server which does, or does not, offer HTTP/2.
func NewHello(info *tls.ClientHelloInfo, offersH2 bool) Hello {
	return Hello{summary: browser.NewHello(info, offersH2)}
}

// ProxyHeaders remembers which headers have come through a site's proxy. Some proxies drop
// headers, so a missing one counts only after it has been seen to arrive. The zero value has seen
// none. It has a fixed size, and is safe for concurrent use.
type ProxyHeaders struct{ memory browser.ProxyHeaders }

// Browser says how well a request fits the browser that its User-Agent names. It is never proof:
// a careful scraper fits, and some people do not. The zero Browser names none.
type Browser struct {
	signals browser.Signals
	level   browserLevel
}

type browserLevel uint8

const (
	notBrowser   browserLevel = iota
	otherBrowser              // begins with Mozilla/, but is no stock browser, and so is not judged
	plausibleBrowser
	suspectBrowser
	fakeBrowser
)

var browserLevelNames = [...]string{plausibleBrowser: "plausible", suspectBrowser: "suspect", fakeBrowser: "fake"}

// CheckBrowser judges a request.
func CheckBrowser(r *BrowserRequest) Browser {
	if !strings.HasPrefix(r.UserAgent, "Mozilla/") {
		return Browser{}
	}
	evidence := browser.Request{
		UserAgent: r.UserAgent,
		Method:    r.Method,
		HTTPS:     r.HTTPS,
		HTTP1:     r.HTTP1,
		Header:    r.Header,
		Hello:     r.Hello.summary,
	}
	if r.Proxy != nil {
		evidence.Proxy = &r.Proxy.memory
	}
	found := browser.Check(&evidence)

	b := Browser{signals: found.Signals}
	switch {
	case !found.Stock:
		b.level = otherBrowser
	case found.Signals&browser.Hard != 0:
		b.level = fakeBrowser
	case found.Signals&browser.Soft != 0 && found.Navigation:
		b.level = suspectBrowser
	default:
		b.level = plausibleBrowser
	}
	return b
}

// ParseBrowser restores a Browser from the logged results of String and Signals, and skips signals
// that it does not know. If no result was logged, it judges the User-Agent alone.
func ParseBrowser(userAgent, result, signals string) Browser {
	level := slices.Index(browserLevelNames[:], result)
	if level < int(plausibleBrowser) {
		return CheckBrowser(&BrowserRequest{UserAgent: userAgent})
	}
	b := Browser{level: browserLevel(level)}
	for name := range strings.SplitSeq(signals, ",") {
		b.signals |= browser.Named(name)
	}
	return b
}

// Mozilla reports whether the User-Agent begins with "Mozilla/".
func (b Browser) Mozilla() bool { return b.level != notBrowser }

// Suspect reports whether the request has a hard signal, or is a navigation with a soft one.
func (b Browser) Suspect() bool { return b.level >= suspectBrowser }

// Fake reports whether the request has a hard signal: the browser that it names does not do this.
func (b Browser) Fake() bool { return b.level == fakeBrowser }

// Has reports whether the request has a signal.
func (b Browser) Has(signal BrowserSignal) bool { return b.signals&browser.Signals(signal) != 0 }

// String returns "plausible", "suspect" or "fake", or "" if no stock browser is claimed.
func (b Browser) String() string { return browserLevelNames[b.level] }

// Signals returns the names of the request's signals, joined by commas.
func (b Browser) Signals() string { return b.signals.String() }

// BrowserSignal is one way in which a request can differ from the browser that it names.
type BrowserSignal uint16

// ParseBrowserSignal returns the signal with that name.
func ParseBrowserSignal(name string) (BrowserSignal, bool) {
	signal := browser.Named(name)
	return BrowserSignal(signal), signal != 0
}

// BrowserSignalNames returns the name of every signal.
func BrowserSignalNames() []string { return slices.Clone(browser.Names[:]) }
