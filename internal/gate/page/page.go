// Package page draws what the gate shows to people: the challenge, the waiting
// page and refusals. A page speaks the visitor's language, has the owner's name
// and logo, and loads nothing.
package page

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"strconv"
)

var (
	//go:embed page.html
	layoutSource string
	//go:embed page.css
	style string
	//go:embed work.js
	script string

	layout = template.Must(template.New("page").Parse(layoutSource))
)

// Kind says what a page is for.
type Kind uint8

// The kinds of page.
const (
	Challenge Kind = iota
	// Waiting asks again by itself.
	Waiting
	// Later asks the visitor to try again.
	Later
	Refused
)

// Content is what differs from one page to the next. None of its text becomes markup.
type Content struct {
	Kind Kind
	Host string
	// AcceptLanguage is the request's header.
	AcceptLanguage string
	// Text, if set, replaces the page's explanation.
	Text string
	// Reference names the request in the decision log.
	Reference string
	// Form is set for a challenge, and may be for a waiting page.
	Form  *Form
	Retry *Retry
}

// Retry says what query a waiting page asks for, and when.
type Retry struct {
	Next    string
	Seconds int
}

// Form is the way on from a page.
type Form struct {
	// Next is the query that the script asks for, with its proof of work at the end.
	Next string
	// Fields are what the button submits. Without any, it is a link to Next.
	Fields   []Field
	WorkBits int
}

// Field is a hidden field of a form.
type Field struct{ Name, Value string }

// view is what the template sees.
type view struct {
	Content
	*translation
	Name, Title, Heading string
	Logo, Contact        template.URL
	Style                template.CSS
	Script               template.JS
}

// Render returns a page, and its headers.
func (t *Theme) Render(c Content) (http.Header, []byte) {
	v := view{Content: c, translation: t.languages.choose(c.AcceptLanguage), Name: cmp.Or(t.name, c.Host), Logo: t.logo, Contact: t.contact, Style: t.style}
	words := &v.Words
	var text string
	switch c.Kind {
	case Challenge:
		v.Title, text = words.Check, words.Explanation
		v.Heading = words.Press        // the script puts the title in its place
		v.Script = template.JS(script) //nolint:gosec // it is our own
	case Waiting:
		v.Title, text = words.Busy, words.Retrying
		if c.Retry != nil {
			v.Script = template.JS(script) //nolint:gosec // it is our own
		}
	case Later:
		v.Title, text = words.Busy, words.Later
	case Refused:
		v.Title, text = words.Refused, words.NotAllowed
	}
	v.Heading = cmp.Or(v.Heading, v.Title)
	v.Text = cmp.Or(c.Text, text)

	var body bytes.Buffer
	body.Grow(len(v.Style) + len(v.Script) + len(v.Logo) + 2048)
	_ = layout.Execute(&body, &v) // a buffer takes every write, and tests run the template
	header := TextHeader()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Length", strconv.Itoa(body.Len()))
	header.Set("Content-Security-Policy", t.policy)
	if c.Retry != nil { // for a browser without scripts, which loses the URL's fragment
		header.Set("Refresh", fmt.Sprintf("%d; url=%s", c.Retry.Seconds+2, c.Retry.Next))
	}
	header.Set("Referrer-Policy", "no-referrer")
	return header, body.Bytes()
}

// ReferenceLine ends an answer in plain text.
func ReferenceLine(reference string) string {
	if reference == "" {
		return ""
	}
	return "Reference: " + reference + "\n"
}

// TextHeader returns the headers of an answer in plain text that nobody may keep. Lynx keeps a page despite no-store.
func TextHeader() http.Header {
	return http.Header{
		"Content-Type":           {"text/plain; charset=utf-8"},
		"Cache-Control":          {"no-store, no-cache"},
		"X-Content-Type-Options": {"nosniff"},
	}
}
