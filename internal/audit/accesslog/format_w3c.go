package accesslog

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

var w3cColumns = byName(map[field]string{
	dateField:       "date",
	timeField:       "time",
	unixTimeField:   "timestamp(ms) timestamp",
	clientField:     "c-ip",
	forwardedField:  "x-forwarded-for cs(x-forwarded-for)",
	hostField:       "x-host-header cs-host",
	serverNameField: "cs(host)", // CloudFront has the distribution's name here.
	methodField:     "cs-method",
	uriField:        "cs-uri",
	pathField:       "cs-uri-stem",
	queryField:      "cs-uri-query",
	protoField:      "cs-version cs-protocol-version",
	statusField:     "sc-status",
	bytesField:      "sc-bytes",
	secondsField:    "time-taken",
	userAgentField:  "cs(user-agent)",
	refererField:    "cs(referer)",
})

// cloudFrontHeader is for CloudFront's logs that have lost their own.
var cloudFrontHeader = parseW3CHeader("date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem " +
	"sc-status cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id " +
	"x-host-header cs-protocol cs-bytes time-taken x-forwarded-for")

// w3cHeader holds the field of each column.
type w3cHeader []field

func parseW3CHeader(names string) w3cHeader {
	var header w3cHeader
	for name := range strings.FieldsSeq(strings.ToLower(names)) {
		header = append(header, w3cColumns[name])
	}
	return header
}

// parseW3C reads the extended log format of IIS, which has spaces between its
// columns, and of CloudFront, which has tabs. A #Fields line names the columns.
func parseW3C(p *parser, e *Entry) error {
	if strings.HasPrefix(p.text, "#") {
		if name, columns, _ := strings.Cut(p.text, ":"); strings.EqualFold(name, "#Fields") {
			p.w3c = parseW3CHeader(columns)
		}
		return errOther
	}
	if strings.Contains(p.text, "cs-uri-stem") && strings.Contains(p.text, "c-ip") && !strings.Contains(p.text, "/") {
		p.w3c = parseW3CHeader(p.text) // CloudFront's plain format has the names without "#Fields:"
		return errOther
	}
	return p.parseW3CRow(p.text, e)
}

func (p *parser) parseW3CRow(text string, e *Entry) error {
	header := p.w3c
	if header == nil && startsWithDate(text) && strings.Count(text, "\t") >= len(cloudFrontHeader)-2 {
		header = cloudFrontHeader
	}
	if header == nil {
		return errFormat
	}

	isCloudFront := strings.Contains(text, "\t")
	columns := splitW3C(text, isCloudFront)
	if !isCloudFront && len(columns) != len(header) {
		if !startsWithDate(text) {
			return errFormat
		}
		return errors.New("its columns are not those that the #Fields line names")
	}

	var f fields
	for i, value := range columns[:min(len(columns), len(header))] {
		isText := header[i] == userAgentField || header[i] == forwardedField
		if strings.HasPrefix(value, `"`) {
			value = strings.ReplaceAll(strings.TrimSuffix(value[1:], `"`), `""`, `"`)
		} else if isText && !isCloudFront {
			value = iisSpaces.Replace(value)
		}
		f.set(header[i], value)
	}
	if isCloudFront {
		f.decodeCloudFront()
	} else if isNumber(f[secondsField]) { // IIS writes whole milliseconds
		f[millisecondsField] = f[secondsField]
		f[secondsField] = ""
	}
	if f.fill(e) != nil {
		return errFormat
	}
	p.text = text
	p.isCutOff = false
	return nil
}

// w3cColumn is a word, or a string in quotes, in which a quote is written twice.
var w3cColumn = regexp.MustCompile(`"(?:[^"]|"")*"|\S+`)

func splitW3C(text string, hasTabs bool) []string {
	switch {
	case hasTabs:
		return strings.Split(text, "\t")
	case strings.Contains(text, ` "`):
		return w3cColumn.FindAllString(text, maxW3CColumns)
	}
	return strings.Fields(text)
}

const maxW3CColumns = 100

// parseCloudFrontJSON reads the JSON form of CloudFront's logs, whose keys are the names of its columns.
func parseCloudFrontJSON(p *parser, e *Entry) error {
	if !p.members.has("cs-uri-stem") {
		return errFormat
	}
	f := p.jsonFields(w3cColumns)
	f.decodeCloudFront()
	return f.fill(e)
}

// iisSpaces restores the spaces that IIS writes as plus signs. The plus before a
// bot's contact address is a real one.
var iisSpaces = strings.NewReplacer("++http", " +http", "(+http", "(+http", "+", " ")

// decodeCloudFront undoes percent-encoding, which old logs have twice.
func (f *fields) decodeCloudFront() {
	for _, name := range []field{userAgentField, userAgentField, forwardedField, forwardedField} {
		if decoded, err := url.PathUnescape(f[name]); err == nil {
			f[name] = asUTF8(decoded)
		}
	}
	for _, name := range []field{pathField, queryField} {
		f[name] = strings.ReplaceAll(f[name], "%25", "%")
	}
}
