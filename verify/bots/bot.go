// Package bots is the catalogue of known bots, and finds the one that a
// User-Agent claims to be.
//
// A [Bot] has tokens that claim it, and addresses or signers that prove it. A
// [Catalogue] never changes: [Catalogue.With] makes a new one. A client that no
// token names is [Unlisted] if it says that it is a bot, and otherwise makes no claim.
package bots

import "net/netip"

// Class says how a bot comes to make a request. The names are Google's.
type Class string

// The classes.
const (
	Common        Class = "common"
	Special       Class = "special"
	UserTriggered Class = "user_triggered"
)

// Classes returns every class.
func Classes() []Class { return []Class{Common, Special, UserTriggered} }

// Purpose says what a bot does with what it fetches.
type Purpose string

// The purposes that the gate itself treats specially; Purposes has them all.
const (
	Search  Purpose = "search"
	Ads     Purpose = "ads"
	Webhook Purpose = "webhook"
	Feed    Purpose = "feed"
	Preview Purpose = "preview"
	Other   Purpose = "other"
)

// Purposes returns every purpose.
func Purposes() []Purpose {
	return []Purpose{
		Search, Ads, "seo", Preview, Feed, Webhook, "monitoring", "archive", "security", "tool", Other,
		"ai_training", "ai_search", "ai_assistant", "ai_agent",
	}
}

// Conduct is what an operator says that its bot does with robots.txt.
// It is empty where the operator has not said.
type Conduct string

// The stated conducts.
const (
	Obeys           Conduct = "obeys"
	IgnoresWildcard Conduct = "ignores_wildcard"
	Ignores         Conduct = "ignores"
)

// Conducts returns every stated conduct.
func Conducts() []Conduct { return []Conduct{Obeys, IgnoresWildcard, Ignores} }

// Origin says where a catalogue entry came from.
type Origin string

// The origins.
const (
	FromBuiltin Origin = "built-in"
	// FromCatalogue is a further catalogue, which the owner trusts.
	FromCatalogue Origin = "catalogue"
	// FromNames is a third party's list of names. Such a bot is claimed only by
	// a client that would otherwise be Unlisted, and it has no class.
	FromNames Origin = "names"
	// FromConfig is the owner's configuration. It is the default in [Catalogue.With].
	FromConfig Origin = "config"
)

// Addresses describes a set of client addresses. One match is enough.
type Addresses struct {
	Lists    []string       `toml:"lists"` // ids of published lists
	Prefixes []netip.Prefix `toml:"prefixes"`
	Hosts    []Mask         `toml:"hosts"` // reverse DNS names
}

// Network is where a bot's requests come from.
type Network struct {
	// Addresses prove the bot.
	Addresses
	// Inconclusive addresses are shared with others or undocumented:
	// a match is neither proof nor disproof.
	Inconclusive Addresses `toml:"inconclusive"`
	// ForwardOptional means that a host name without a forward record is no disproof.
	ForwardOptional bool `toml:"forward_optional"`
	// ListIsComplete means that the operator says that its lists hold every address.
	// Without it, a bot that has Hosts is not disproven while DNS is off.
	ListIsComplete bool `toml:"list_is_complete"`
}

// Bot is one catalogue entry. Bots are shared, and must not be modified.
type Bot struct {
	ID       string  `toml:"id"`
	Operator string  `toml:"operator"`
	Class    Class   `toml:"class"`
	Purpose  Purpose `toml:"purpose"`
	Docs     string  `toml:"docs"`
	Origin   Origin  `toml:"-"`

	// UserAgents are the tokens that claim this bot.
	UserAgents []string `toml:"user_agent"`
	// OwnersTokens are those of them that the owner's configuration gives.
	OwnersTokens []string `toml:"-"`
	// Anchor is "start" or "exact" where a token counts only in that position.
	// With "contact", it counts only at the start of a User-Agent that has a +http address.
	Anchor string `toml:"anchor"`

	Robots Conduct `toml:"robots"`
	// RobotsTokens are the robots.txt groups that the bot answers to, in order.
	RobotsTokens []string `toml:"robots_tokens"`

	Network
	// MismatchIsFake means that Network covers all of the bot's traffic.
	MismatchIsFake bool `toml:"mismatch_is_fake"`
	// Signers are the Web Bot Auth identities that prove the bot.
	Signers []string `toml:"signers"`

	// ReadsMB and ReadsPDFMB are how much of a response the bot reads; 0 if unknown.
	ReadsMB    int64 `toml:"reads_mb"`
	ReadsPDFMB int64 `toml:"reads_pdf_mb"`
}

// Unlisted stands for every client outside the catalogue that calls itself a
// bot or signs its request.
var Unlisted = &Bot{ID: "unlisted"}

// IsUnlisted reports whether the bot is Unlisted, or an unlisted one to which a
// list of names has given an id and a purpose. It is false for nil.
func (b *Bot) IsUnlisted() bool { return b == Unlisted || b != nil && b.Origin == FromNames }

// HasAddresses reports whether an address can prove the bot.
func (b *Bot) HasAddresses() bool {
	return len(b.Lists)+len(b.Prefixes)+len(b.Hosts) > 0
}

// Verifiable reports whether anything can prove the bot.
func (b *Bot) Verifiable() bool { return b.HasAddresses() || len(b.Signers) > 0 }

// TokenOnly reports whether the entry is only a name for robots.txt, such as
// Google-Extended, that no request ever carries.
func (b *Bot) TokenOnly() bool {
	return b != Unlisted && len(b.UserAgents)+len(b.Signers) == 0
}

// List is a published list of addresses.
type List struct {
	ID string `toml:"-"`
	// Source is a URL or, for a list that configuration adds, a file.
	Source string `toml:"url"`
	// Service picks one service out of a document that has several, such as SAIL.
	Service string `toml:"service"`
	// CDN marks a list of proxies rather than of a bot's own addresses.
	CDN bool `toml:"cdn"`
	// Provider is the name by which configuration trusts the CDN. A CDN may have several lists.
	Provider string `toml:"provider"`
	// OnDemand means that the list is loaded only if configuration names it.
	OnDemand bool `toml:"on_demand"`
}
