package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Layout is a log format that the user describes in nginx's notation.
type Layout struct {
	pattern *regexp.Regexp
	// fields holds the field of each of the pattern's groups.
	fields []field
}

var (
	variable = regexp.MustCompile(`\$(\w+)|\$\{(\w+)\}`)
	// quotedPart matches one of the strings of a log_format directive.
	quotedPart = regexp.MustCompile(`'([^']*)'|"((?:[^"\\]|\\.)*)"`)
)

// fieldPatterns keep text that a client chose from being taken for these fields.
var fieldPatterns = map[field]string{
	timeField:            `\d+/\w+/[\d:.]+(?: [+-]\d{4})?|\d{4}[-/]\d\d[-/]\d\d[T ][\d:.]+(?:Z|[+-][\d:]+)?|[\d.]+`,
	clientField:          `\S+`,
	statusField:          `-?\d+|-`,
	bytesField:           `\+?\d+|-`,
	totalBytesField:      `\+?\d+|-`,
	secondsField:         `[\d.]+|-`,
	upstreamSecondsField: `[\d.-]+(?:(?:,| :) [\d.-]+)*`,
}

// ParseLayout reads the text of an nginx log_format, or the whole directive.
// Variables that the audit has no use for match anything.
func ParseLayout(text string) (*Layout, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "log_format") || strings.HasPrefix(text, "'") {
		var joined strings.Builder
		for _, part := range quotedPart.FindAllStringSubmatch(text, -1) {
			joined.WriteString(part[1] + part[2])
		}
		text = joined.String()
	}
	text = strings.NewReplacer(`\t`, "\t", `\"`, `"`).Replace(text)

	layout := new(Layout)
	var pattern strings.Builder
	literals := variable.Split(text, -1)
	for i, match := range variable.FindAllStringSubmatch(text, -1) {
		name := nginxVariables[strings.ToLower(match[1]+match[2])]
		anything := `.*?`
		if strings.HasPrefix(literals[i+1], `"`) {
			anything = `(?:[^"\\]|\\.)*`
		}
		fmt.Fprintf(&pattern, "%s(%s)", regexp.QuoteMeta(literals[i]), cmp.Or(fieldPatterns[name], anything))
		layout.fields = append(layout.fields, name)
	}
	if err := layout.check(); err != nil {
		return nil, err
	}
	// More fields may follow those that the user named.
	pattern.WriteString(regexp.QuoteMeta(literals[len(literals)-1]))
	if literals[len(literals)-1] == "" {
		pattern.WriteString("$")
	}
	var err error
	layout.pattern, err = regexp.Compile("^" + pattern.String())
	return layout, err
}

// has reports whether the layout has one of some fields.
func (l *Layout) has(wanted ...field) bool {
	return slices.ContainsFunc(l.fields, func(f field) bool { return slices.Contains(wanted, f) })
}

// BelievesForwarded reports whether the forwarded field is the layout's only address.
func (l *Layout) BelievesForwarded() bool {
	return l.has(forwardedField) && !l.has(clientField, namedClientField)
}

func (l *Layout) check() error {
	switch {
	case len(l.fields) == 0:
		return errors.New(`it has no variables; write it as nginx does, such as ` +
			`'$remote_addr [$time_local] "$request" $status "$http_user_agent"'`)
	case !l.has(timeField):
		return errors.New("it has no time; add $time_local, $time_iso8601 or $msec")
	case !l.has(requestField, uriField, pathField):
		return errors.New("it has no URL; add $request or $request_uri")
	case !l.has(userAgentField):
		return errors.New("it has no $http_user_agent, without which no bot can be named")
	}
	return nil
}

// parse fills an entry, and reports whether the line fits the layout.
func (l *Layout) parse(line string, e *Entry) bool {
	match := l.pattern.FindStringSubmatch(line)
	if match == nil {
		return false
	}
	var f fields
	for i, name := range l.fields {
		f.set(name, unescape(match[i+1]))
	}
	return f.fill(e) == nil
}
