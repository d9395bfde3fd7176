package accesslog

import (
	"errors"
	"net/url"
	"strings"
)

var w3cColumns = byName(map[field]string{
	dateField:       "date",
	timeField:       "time",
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
	header := p.w3c
	if header == nil && startsWithDate(p.text) && strings.Count(p.text, "\t") >= len(cloudFrontHeader)-2 {
		header = cloudFrontHeader
	}
	if header == nil {
		return errFormat
	}

	isCloudFront := strings.Contains(p.text, "\t")
	columns := strings.Fields(p.text)
	if isCloudFront {
		columns = strings.Split(p.text, "\t")
	} else if len(columns) != len(header) {
		if !startsWithDate(p.text) {
			return errFormat
		}
		return errors.New("its columns are not those that the #Fields line names")
	}
	var f fields
	for i, value := range columns[:min(len(columns), len(header))] {
		f.set(header[i], value)
	}
	if isCloudFront {
		f.decodeCloudFront()
	} else {
		f.decodeIIS()
	}
	if f.fill(e) != nil {
		return errFormat
	}
	return nil
}

// iisSpaces restores the spaces that IIS writes as plus signs. The plus before a
// bot's contact address is a real one.
var iisSpaces = strings.NewReplacer("++http", " +http", "(+http", "(+http", "+", " ")

func (f *fields) decodeIIS() {
	f[userAgentField] = iisSpaces.Replace(f[userAgentField])
	f[forwardedField] = iisSpaces.Replace(f[forwardedField])
	f[millisecondsField] = f[secondsField]
	f[secondsField] = ""
}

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
