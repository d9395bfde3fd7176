package browser

import "strings"

type system uint8

const (
	unknownSystem system = iota
	windows
	macOS
	unix
	android
	iOS
)

// platform is what the first parenthesis of a User-Agent says.
type platform struct {
	system     system
	version    version // of iOS only
	impossible bool
}

// parsePlatform reads that parenthesis, without Firefox's "rv:". The system is unknown
// unless a stock browser would write it so.
func parsePlatform(text string) platform {
	s := scanner{rest: text}
	var p platform
	switch {
	case s.accept("Windows "):
		p = platform{system: windows, impossible: scanWindows(&s)}
	case s.accept("Macintosh; Intel Mac OS X "):
		p.system = macOS
		s.version()
	case s.accept("X11; "):
		p.system = unix
		scanUnix(&s)
	case s.accept("Linux; Android "), s.accept("Android "):
		p.system = android
		scanAndroid(&s)
	case s.accept("iPhone; CPU iPhone OS "), s.accept("iPad; CPU OS "), s.accept("iPod touch; CPU iPhone OS "):
		p = platform{system: iOS, version: s.version()}
		s.expect(" like Mac OS X")
	}
	if !s.done() {
		return platform{}
	}
	return p
}

// scanWindows reports whether the version is one that none of these browsers sends.
// Windows 11 calls itself NT 10.0.
func scanWindows(s *scanner) (impossible bool) {
	if s.accept("95") || s.accept("98") || s.accept("CE") {
		s.accept("; Win 9x 4.90")
		return true
	}
	s.expect("NT ")
	nt := s.version()
	if !s.accept("; Win64; x64") {
		s.accept("; WOW64")
	}
	return nt.major > 10
}

func scanUnix(s *scanner) {
	if !s.accept("Ubuntu; ") {
		s.accept("Fedora; ")
	}
	switch {
	case s.accept("CrOS "):
		s.word()
		s.expect(" ")
		s.version()
	case s.accept("Linux "), s.accept("FreeBSD "), s.accept("OpenBSD "):
		s.word()
	default:
		s.failed = true
	}
}

// scanAndroid allows one field after the version: a model, "Mobile" or "Tablet". A WebView adds "wv".
func scanAndroid(s *scanner) {
	s.version()
	if s.accept("; ") && s.rest != "wv" && !strings.Contains(s.rest, ";") {
		s.rest = ""
	}
}
