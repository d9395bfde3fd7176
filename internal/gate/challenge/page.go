package challenge

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	_ "embed" // for the page
	"encoding/base64"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	explanation = "This site makes a quick check to keep automated traffic from slowing it down for people."
	plainAdvice = "To go on, open this address in a web browser, or try again later."
	waitText    = "Thank you. This takes a few seconds. If the page does not open by itself, press Continue again."

	// maxFormQuery is the longest query that the button's form carries. A form can make
	// a query four times as long, and many servers refuse a URL of more than 8 KiB.
	maxFormQuery = 1024
	formEnd      = `<button class="button">Continue</button></form></div>`
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	style string
	//go:embed page.js
	script string

	// layout is the page's fixed text, cut where the host, the explanation and the controls go.
	layout = regexp.MustCompile(`{{\w+}}`).Split(strings.Replace(pageSource, "{{style}}", style, 1), -1)

	// Framing is allowed, because the page stands in for one that may be framed. There is no
	// form-action, because browsers apply it to redirects too, and the page asked for may lead to a login elsewhere.
	contentPolicy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; base-uri 'none'",
		policyHash(style), policyHash(script))

	// afterButton is the rest of the controls. The script hides the button, so a visitor
	// whose browser does not run it, for whatever reason, still has a way in.
	afterButton = `<p id="status" role="status"></p><script data-bits="` + strconv.Itoa(workBits) + `">` +
		script + `</script>`

	// setTestCookie is the page's Set-Cookie, by whether the request is over HTTPS.
	setTestCookie = map[bool]string{
		false: testCookie.set(&Request{}, "1", 2*ticketLifetime),
		true:  testCookie.set(&Request{HTTPS: true}, "1", 2*ticketLifetime),
	}
)

func policyHash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Challenge returns a challenge for a request, or nil if there is no key yet. The text, if not
// empty, replaces the page's explanation. A client that does not accept HTML gets plain text.
func (k *Keys) Challenge(r *Request, status int, text string) *Response {
	signer := k.signer()
	if signer == nil {
		return nil
	}
	text = cmp.Or(text, explanation)
	if !acceptsHTML(r.Header) {
		body := text + "\n" + plainAdvice + "\n"
		return &Response{Status: status, Header: pageHeader("text/plain; charset=utf-8"), Body: []byte(body)}
	}

	t := token{kind: kindTicket, time: r.Time}
	rand.Read(t.id[:]) // it never fails
	uri := escape(Strip(r.URI))
	_, query := splitQuery(uri)
	response := page(r, status, text, button(query, signer.sign(t, r, uri)), afterButton)
	response.Header["Set-Cookie"] = []string{setTestCookie[r.HTTPS]}
	return response
}

// waitPage answers a button that was pressed too soon. The browser asks again by itself, unless the URL
// has a fragment: then a refresh only scrolls. So the button is there too, with the same ticket.
func waitPage(r *Request, a answer, wait time.Duration) *Response {
	_, query := splitQuery(a.uri)
	response := page(r, http.StatusTooManyRequests, waitText, button(query, a.token), "")
	seconds := strconv.Itoa(wholeSeconds(wait))
	response.Header.Set("Refresh", seconds)
	response.Header.Set("Retry-After", seconds)
	return response
}

// page fills the layout by hand, because a template would cost more than all the rest of a challenge.
func page(r *Request, status int, text, button, afterButton string) *Response {
	parts := [...]string{
		layout[0], html.EscapeString(hostName(r.Host)),
		layout[1], html.EscapeString(text),
		layout[2], button, afterButton,
		layout[3],
	}
	body := []byte(strings.Join(parts[:], ""))
	header := pageHeader("text/html; charset=utf-8")
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	header["Content-Security-Policy"] = []string{contentPolicy}
	header["Referrer-Policy"] = []string{"no-referrer"} // this page's own URL may hold a ticket
	return &Response{Status: status, Header: header, Body: body}
}

func pageHeader(contentType string) http.Header {
	return http.Header{
		"Content-Type":           {contentType},
		"Cache-Control":          {"no-store"},
		"X-Content-Type-Options": {"nosniff"},
	}
}

// button returns the control for visitors without scripts. It also tells the script where to go.
//
// It is a GET form with no action, since that alone keeps the URL's fragment without a script, and
// crawlers do not follow it. A form replaces the query, so the query's parameters become hidden
// fields, where matchers still see them. If the browser might spell them differently, the ticket
// carries the exact query too. A query too long for that gets a link, and loses only its fragment.
func button(query, ticket string) string {
	if query == "" { // the usual case, with nothing to escape
		return `<div id="go" data-next="?` + parameter + `=` + ticket + `"><form>` +
			`<input type="hidden" name="` + parameter + `" value="` + ticket + `">` + formEnd
	}
	next := html.EscapeString(withTicket(query, ticket))
	if len(query) > maxFormQuery {
		return `<a id="go" class="button" rel="nofollow" href="` + next + `">Continue</a>`
	}

	var form strings.Builder
	// The script reads the div, because a field's name can hide any property of a form.
	form.WriteString(`<div id="go" data-next="` + next + `"><form>`)
	exact := true
	for pair := range strings.SplitSeq(query[1:], "&") {
		name, value, hasValue := strings.Cut(pair, "=")
		exact = exact && hasValue && name != "" && survivesForm(name) && survivesForm(value)
		form.WriteString(hiddenField(unescape(name), unescape(value)))
	}
	if !exact {
		ticket += queryMark + encoding.EncodeToString([]byte(query))
	}
	form.WriteString(hiddenField(parameter, ticket))
	form.WriteString(formEnd)
	return form.String()
}

func hiddenField(name, value string) string {
	return `<input type="hidden" name="` + html.EscapeString(name) + `" value="` + html.EscapeString(value) + `">`
}

// survivesForm reports whether every browser submits a field's name or value unchanged.
// Browsers put their own value in a field named _charset_.
func survivesForm(text string) bool {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"
	return strings.Trim(text, plain) == "" && !strings.EqualFold(text, "_charset_")
}

// unescape decodes part of a query, or leaves it as it is if it is malformed.
func unescape(text string) string {
	decoded, err := url.QueryUnescape(text)
	if err != nil {
		return text
	}
	return strings.ToValidUTF8(decoded, "\uFFFD")
}
