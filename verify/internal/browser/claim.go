package browser

import "strings"

// engine is the code that makes a browser's requests. Every browser on iOS uses WebKit.
type engine uint8

const (
	noEngine engine = iota
	chromium
	gecko
	webKit
)

// The first versions that send Sec-Fetch-Site, Sec-Fetch-Mode and Sec-Fetch-Dest.
var firstModern = [...]version{chromium: {major: 80}, gecko: {major: 90}, webKit: {major: 16, minor: 4}}

// claim is what a stock browser's User-Agent says. The zero claim is any other User-Agent.
type claim struct {
	engine     engine
	version    version
	headless   bool
	impossible bool
}

func (c claim) modern() bool { return !c.version.before(firstModern[c.engine]) }

type version struct{ major, minor int }

func (v version) before(other version) bool {
	return v.major < other.major || v.major == other.major && v.minor < other.minor
}

// parseClaim reads a User-Agent. Only the whole string of a stock browser is a claim. One more token
// means an app, a television or a fork, and we do not know how those behave.
func parseClaim(userAgent string) claim {
	rest, ok := strings.CutPrefix(userAgent, "Mozilla/5.0 (")
	if !ok {
		return claim{}
	}
	// An Android model name may hold parentheses, so the platform ends where the engine's name begins.
	if system, products, ok := strings.Cut(rest, ") AppleWebKit/"); ok {
		return parseWebKitFamily(parsePlatform(system), products)
	}
	if system, products, ok := strings.Cut(rest, "; rv:"); ok {
		return parseFirefox(parsePlatform(system), products)
	}
	return claim{}
}

// parseWebKitFamily reads what follows "AppleWebKit/", which Chromium sends too.
func parseWebKitFamily(p platform, products string) claim {
	s := scanner{rest: products}
	s.version()
	s.expect(" (KHTML, like Gecko) ")
	switch {
	case p.system == unknownSystem:
		return claim{}
	case p.system == iOS:
		return parseIOS(p, s)
	case p.system == macOS && s.accept("Version/"):
		c := claim{engine: webKit, version: s.version()}
		s.expect(" Safari/")
		s.version()
		return s.finish(c)
	}
	return parseChromium(p, s)
}

func parseChromium(p platform, s scanner) claim {
	c := claim{engine: chromium, impossible: p.impossible}
	c.headless = s.accept("Headless")
	s.expect("Chrome/")
	c.version = s.version()
	s.accept(" Mobile")
	s.expect(" Safari/")
	s.version()
	if s.accept(" Edg/") || s.accept(" EdgA/") || s.accept(" OPR/") {
		s.version()
	}
	return s.finish(c)
}

// parseIOS takes the lower of the system's version and Safari's, since either may be frozen.
func parseIOS(p platform, s scanner) claim {
	c := claim{engine: webKit, version: p.version}
	if s.accept("CriOS/") || s.accept("FxiOS/") {
		s.version()
	} else {
		s.expect("Version/")
		safari := s.version()
		if safari.before(c.version) {
			c.version = safari
		}
	}
	s.expect(" Mobile/")
	s.word()
	s.expect(" Safari/")
	s.version()
	return s.finish(c)
}

// parseFirefox reads what follows "rv:".
func parseFirefox(p platform, products string) claim {
	if p.system == unknownSystem || p.system == iOS {
		return claim{}
	}
	s := scanner{rest: products}
	revision := s.version().major
	s.expect(") Gecko/")
	s.version()
	s.expect(" Firefox/")
	c := claim{engine: gecko, version: s.version()}

	// Firefox 110 to 119 sent rv:109, because some sites took rv:11x for Internet Explorer 11.
	frozen := revision == 109 && c.version.major >= 110 && c.version.major <= 119
	c.impossible = p.impossible || revision != c.version.major && !frozen
	return s.finish(c)
}

// scanner reads a string from the left, and remembers whether anything expected was missing.
type scanner struct {
	rest   string
	failed bool
}

// accept skips text if it comes next.
func (s *scanner) accept(text string) bool {
	rest, ok := strings.CutPrefix(s.rest, text)
	s.rest = rest
	return ok
}

func (s *scanner) expect(text string) {
	if !s.accept(text) {
		s.failed = true
	}
}

// word skips to the next space.
func (s *scanner) word() {
	for s.rest != "" && s.rest[0] != ' ' {
		s.rest = s.rest[1:]
	}
}

func (s *scanner) number() int {
	const largest = 1 << 20 // keeps a long run of digits from overflowing
	n := 0
	length := 0
	for length < len(s.rest) && s.rest[length] >= '0' && s.rest[length] <= '9' {
		n = min(n*10+int(s.rest[length]-'0'), largest)
		length++
	}
	if length == 0 {
		s.failed = true
	}
	s.rest = s.rest[length:]
	return n
}

// version reads numbers joined by dots or underscores.
func (s *scanner) version() version {
	v := version{major: s.number()}
	for part := 1; s.accept(".") || s.accept("_"); part++ {
		n := s.number()
		if part == 1 {
			v.minor = n
		}
	}
	return v
}

// done reports whether the whole string was as expected.
func (s *scanner) done() bool { return !s.failed && s.rest == "" }

// finish returns c if the whole string was as expected, and otherwise no claim.
func (s *scanner) finish(c claim) claim {
	if !s.done() {
		return claim{}
	}
	return c
}
