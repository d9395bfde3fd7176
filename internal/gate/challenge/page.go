package challenge

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/gate/page"
)

const (
	plainExplanation = "This site makes a quick check to keep automated traffic from slowing it down for people."
	plainAdvice      = "To go on, open this address in a web browser, or try again later."

	// maxFormQuery is the longest query that the button's form carries. A form can make
	// a query four times as long, and many servers refuse a URL of more than 8 KiB.
	maxFormQuery = 1024
)

// Challenge returns a challenge for a request. There must be a key. Of content, it
// reads the Text and the Reference. A client that cannot show a page gets plain text.
func (k *Keys) Challenge(r *Request, status int, theme *page.Theme, content page.Content) *Response {
	if !AcceptsHTML(r.Header) {
		body := cmp.Or(content.Text, plainExplanation) + "\n" + plainAdvice + "\n" + page.ReferenceLine(content.Reference)
		return &Response{Status: status, Header: page.TextHeader(), Body: []byte(body)}
	}
	content.Kind = page.Challenge
	content.Form = form(k.ticket(r))
	return r.Show(status, theme, content)
}

func (k *Keys) ticket(r *Request) (uri, ticket string) {
	uri = escape(Strip(r.URI))
	t := token{kind: kindTicket, time: r.Time, id: newID(r.Addr)}
	return uri, k.signer().signWith(describe(r.Header), t, r, uri)
}

// AskAgain returns a page that asks again by itself. It does so with a ticket, so that the
// site still sees the request that was made. There must be a key.
func (k *Keys) AskAgain(r *Request, theme *page.Theme, content page.Content, after time.Duration) *Response {
	uri, ticket := k.ticket(r)
	_, query := splitQuery(uri)
	content.Kind = page.Waiting
	content.Retry = &page.Retry{Next: withTicket(query, ticket+retryMark), Seconds: wholeSeconds(after)}
	return r.Show(http.StatusTooManyRequests, theme, content)
}

// Wait answers a button that was pressed too soon. The browser asks again by itself, unless the URL
// has a fragment: then a refresh only scrolls. So the button is there too, with the same ticket.
func Wait(r *Request, theme *page.Theme, content page.Content, wait time.Duration) *Response {
	answer := parseAnswer(cutTicket(r.URI))
	content.Kind = page.Waiting
	content.Form = form(answer.uri, answer.ticket)
	response := r.Show(http.StatusTooManyRequests, theme, content)
	seconds := strconv.Itoa(wholeSeconds(wait))
	response.Header.Set("Refresh", seconds)
	response.Header.Set("Retry-After", seconds)
	return response
}

// Show answers a request with a page, in the visitor's language.
func (r *Request) Show(status int, theme *page.Theme, content page.Content) *Response {
	content.Host = hostName(r.Host)
	content.AcceptLanguage = r.Header.Get("Accept-Language")
	header, body := theme.Render(content)
	return &Response{Status: status, Header: header, Body: body}
}

// form returns the control for visitors without scripts. It also tells the script where to go.
//
// It is a GET form with no action, since that alone keeps the URL's fragment without a script, and
// crawlers do not follow it. A form replaces the query, so the query's parameters become hidden
// fields, where matchers still see them. If the browser might spell them differently, the ticket
// carries the exact query too. A query too long for that gets a link, and loses only its fragment.
func form(uri, ticket string) *page.Form {
	_, query := splitQuery(uri)
	f := &page.Form{Next: withTicket(query, ticket), WorkBits: workBits}
	if len(query) > maxFormQuery {
		return f
	}
	exact := true
	if query != "" {
		for pair := range strings.SplitSeq(query[1:], "&") {
			name, value, hasValue := strings.Cut(pair, "=")
			exact = exact && hasValue && name != "" && survivesForm(name) && survivesForm(value)
			f.Fields = append(f.Fields, page.Field{Name: unescape(name), Value: unescape(value)})
		}
	}
	if !exact {
		ticket += queryMark + encoding.EncodeToString([]byte(query))
	}
	f.Fields = append(f.Fields, page.Field{Name: parameter, Value: ticket})
	return f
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
