package accesslog

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	errFormat  = errors.New("not in a known format")
	errTime    = errors.New("the time is not in a known format")
	errLayout  = errors.New("it does not fit --log-format")
	errRunInto = errors.New("it was cut off, and another line runs into it")
	// errOther marks a line that is about something other than a request.
	errOther = errors.New("not about a request")
)

// A format fills an entry from the parser's current line. It returns errFormat
// if the line is not its own, and then the next format is tried.
type format func(p *parser, e *Entry) error

// The formats. One that is easily mistaken for another comes after it.
var (
	jsonFormats = []format{parseDecision, parseCaddy, parseTraefik, parseCloudflare, parseCloudFrontJSON, parseNginxJSON}
	textFormats = []format{parseW3C, parseLoadBalancer, parseProxyManager, parseCombined, parseCaddyConsole}
)

// parser turns lines into entries.
type parser struct {
	// custom is the layout that the user gave, or nil.
	custom *Layout

	// text is the current line without its wrappers, and members are its
	// top-level keys if it is JSON.
	text    string
	members members
	// startsWithIPv4 is true of most lines in the combined format, and of no wrapper or other format.
	startsWithIPv4 bool
	// isCutOff means that the end of the current line is missing.
	isCutOff bool

	carried
}

// carried is what a line needs to know of the lines before it.
type carried struct {
	// partial holds the start of a line that a container runtime split, by stream.
	partial map[string]string
	w3c     w3cHeader
}

// parse reads one line of a file.
func (p *parser) parse(line string, e *Entry) error {
	const maxWrappers = 4
	text := line
	for depth := 0; ; depth++ {

		if p.w3c != nil && p.custom == nil && p.parseW3CRow(strings.TrimSpace(text), e) == nil {
			return nil // its columns may look like a wrapper's
		}
		inner, ok := p.unwrap(text)
		if !ok || depth == maxWrappers {
			return p.parseUnwrapped(line, depth > 0, e)
		}
		if inner.isLeftOut {
			return errLeftOut
		}
		text, ok = p.joinParts(inner)
		if !ok {
			return errPartial
		}
	}
}

// parseUnwrapped reads the current line. line is the same with its wrappers.
func (p *parser) parseUnwrapped(line string, wrapped bool, e *Entry) error {
	if p.custom != nil && (p.custom.parse(p.text, e) || wrapped && p.custom.parse(line, e)) {
		return nil
	}
	if p.isCutOff && repeatsItsFirstKey(p.text) {
		return errRunInto
	}
	formats := textFormats
	if len(p.members) > 0 {
		formats = jsonFormats
	} else if p.w3c == nil && p.startsWithIPv4 {
		formats = []format{parseCombined}
	}
	err := p.try(formats, e)
	if err == nil && p.custom != nil && e.Decision == nil {
		return errLayout
	}
	if !errors.Is(err, errFormat) {
		return err
	}
	mayBeRequest := p.isCutOff && len(p.members) > 0 || strings.Contains(p.text, " HTTP/")
	isBootMark := strings.HasPrefix(line, "-- ") // journalctl's
	if (wrapped || isBootMark) && !mayBeRequest {
		return errOther // A journal or a container's output holds other programs' lines too.
	}
	if p.custom != nil {
		return errLayout
	}
	return err
}

// repeatsItsFirstKey reports whether a second JSON line begins within the first. No
// client can write that, since its quotes would be escaped.
func repeatsItsFirstKey(text string) bool {
	opening, rest, ok := strings.Cut(text, `":`)
	return ok && strings.Contains(rest, opening+`":`)
}

func (p *parser) try(formats []format, e *Entry) error {
	for _, parse := range formats {
		*e = Entry{}
		if err := parse(p, e); !errors.Is(err, errFormat) {
			return err
		}
	}
	return errFormat
}

// setText makes text the current line.
func (p *parser) setText(text string) {
	p.text = strings.TrimSpace(text)
	p.startsWithIPv4 = startsWithBareIPv4(p.text)
	p.members = nil
	p.isCutOff = false
	if strings.HasPrefix(p.text, "{") {
		object := withoutByteEscapes(p.text)
		p.isCutOff = !gjson.Valid(object)
		if p.isCutOff {
			object += `"` // so that a string which was cut is read too
		}
		p.members = membersOf(gjson.Parse(object))
	}
}
