package caddymodule

import (
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/botgate/botgate/internal/gate/page"
)

// Page dresses the challenge, the waiting page and the refusals that people see.
type Page struct {
	// Shown in place of the host.
	Name string `json:"name,omitempty"`
	// An image file of at most 16 KiB, which is embedded in the page.
	Logo string `json:"logo,omitempty"`
	// A style sheet of at most 16 KiB, which follows the page's own.
	CSS string `json:"css,omitempty"`
	// A link for visitors who need help.
	Contact string `json:"contact,omitempty"`
	// A TOML file that adds languages, or changes their words.
	Messages string `json:"messages,omitempty"`
}

func (h *Handler) parsePage(d *caddyfile.Dispenser) error {
	p := new(Page)
	h.Page = p
	file := func(target *string) line { return textLine("<file>", target).then(noteFiles(d, h.Positions, 0)) }
	return block{
		"name":     textLine("<text>", &p.Name),
		"logo":     file(&p.Logo),
		"css":      file(&p.CSS),
		"messages": file(&p.Messages),
		"contact":  textLine("<url>", &p.Contact).then(func([]string) error { return page.CheckContact(p.Contact) }),
	}.parse(d)
}

// theme reads each page block's files once, however many sites import it.
func (a *App) theme(p *Page) (_ *page.Theme, err error) {
	if p == nil {
		return page.Plain(), nil
	}
	if a.themes[*p] == nil {
		a.themes[*p], err = page.NewTheme(page.Config(*p))
	}
	return a.themes[*p], err
}
