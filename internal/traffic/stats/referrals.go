package stats

import (
	"cmp"
	"slices"
	"strings"
)

// aiProduct is an AI product that sends visitors to the pages that it cites.
type aiProduct struct {
	name string
	// operator is that of its crawlers in the catalogue.
	operator string
	hosts    []string
}

var aiProducts = []aiProduct{
	{name: "ChatGPT", operator: "openai", hosts: []string{"chatgpt.com", "chat.openai.com"}},
	{name: "Claude", operator: "anthropic", hosts: []string{"claude.ai"}},
	{name: "Copilot", operator: "microsoft", hosts: []string{"copilot.microsoft.com", "copilot.com"}},
	{name: "DeepSeek", operator: "deepseek", hosts: []string{"chat.deepseek.com"}},
	{name: "Duck.ai", operator: "duckduckgo", hosts: []string{"duck.ai"}},
	{name: "Gemini", operator: "google", hosts: []string{"gemini.google.com", "bard.google.com"}},
	{name: "Grok", operator: "xai", hosts: []string{"grok.com"}},
	{name: "Kimi", operator: "moonshot", hosts: []string{"kimi.com"}},
	{name: "Le Chat", operator: "mistral", hosts: []string{"chat.mistral.ai"}},
	{name: "Meta AI", operator: "meta", hosts: []string{"meta.ai"}},
	{name: "Perplexity", operator: "perplexity", hosts: []string{"perplexity.ai", "perplexity"}},
	{name: "You.com", operator: "you", hosts: []string{"you.com"}},
}

var operatorByHost = func() map[string]string {
	operators := map[string]string{}
	for _, product := range aiProducts {
		for _, host := range product.hosts {
			operators[host] = product.operator
		}
	}
	return operators
}()

// refererHost returns the host of a request's Referer, without "www.".
func (r *request) refererHost() string {
	_, rest, _ := strings.Cut(r.Referer, "://")
	host, _, _ := strings.Cut(rest, "/")
	return strings.TrimPrefix(host, "www.")
}

func (c *Counter) countReferral(r *request) {
	if operator := referringOperator(r); operator != "" {
		c.countCost(&c.tally.Referrals, key{Host: r.host, Name: operator}, r)
	}
}

// referringOperator returns the operator whose AI product sent a visitor, or "".
// Their apps send no Referer, but some add their name to the URL.
func referringOperator(r *request) string {
	if operator := operatorByHost[r.refererHost()]; operator != "" {
		return operator
	}
	for name, value := range parameters(r.query) {
		if name == "utm_source" {
			return operatorByHost[value]
		}
	}
	return ""
}

// referrals sets each product's visitors beside the requests of its operator's AI bots.
func (t *Tally) referrals(host string, bots []*Bot) []*Referral {
	visits := map[string]int{}
	for _, r := range t.Referrals.of(host) {
		visits[r.Key.Name] += r.Requests
	}
	referrals := []*Referral{}
	for _, product := range aiProducts {
		r := &Referral{Product: product.name, Operator: product.operator, Visits: visits[product.operator]}
		for _, b := range bots {
			if b.Operator == product.operator && strings.HasPrefix(b.Purpose, "ai_") {
				r.CrawlRequests += b.Own.Requests
				r.CrawlBytes += b.Own.Bytes
			}
		}
		if r.Visits+r.CrawlRequests > 0 {
			referrals = append(referrals, r)
		}
	}
	slices.SortStableFunc(referrals, func(a, b *Referral) int {
		return cmp.Or(cmp.Compare(b.Visits, a.Visits), cmp.Compare(b.CrawlRequests, a.CrawlRequests))
	})
	return referrals
}
