package policy

import (
	"net/netip"

	"github.com/botgate/botgate/verify"
)

// Client is all that a selector may ask about whoever sent a request.
// The zero Client makes no claim, and nothing else is known of it.
type Client struct {
	verify.Identity
	// Addr may be invalid.
	Addr netip.Addr
	// Location is nil if nothing is known of where the client is.
	Location Location
	// Browser says how well a client that makes no claim fits the browser that it names.
	Browser verify.Browser
	// Passed means that the client has met a challenge.
	Passed bool
	// Standing is empty for a verified bot, and where nothing challenges or protects.
	Standing Standing
}

// Standing says how well a site knows a client.
type Standing string

// The standings, best first.
const (
	Member   Standing = "member"
	Regular  Standing = "regular"
	Passed   Standing = "passed"
	Visitor  Standing = "visitor"
	Stranger Standing = "stranger"
)

// IsVitalInDoubt reports whether the client may be a search crawler or an ad bot, which we could not check.
func (c *Client) IsVitalInDoubt() bool { return c.InDoubt() && isVital(c.Bot) }

// clientWord is a selector word that asks about the client itself, and not about its catalogue entry.
type clientWord struct {
	holds func(*Client) bool
	// verdicts are those of the clients that the word can select.
	verdicts []verify.Verdict
	// readsPass means that the gate must look for the client's pass.
	readsPass bool
	// tripsPeople means that real people can match, so a rule that refuses them gets a warning.
	tripsPeople bool
}

var noClaim = []verify.Verdict{verify.None}

// clientWords is the one table of such words.
var clientWords = withSignalWords(map[string]clientWord{
	"anonymous":    {verdicts: noClaim, holds: func(*Client) bool { return true }},
	"browser":      {verdicts: noClaim, holds: func(c *Client) bool { return c.Browser.Mozilla() }},
	"suspect":      {verdicts: noClaim, holds: func(c *Client) bool { return c.Browser.Suspect() }, tripsPeople: true},
	"fake_browser": {verdicts: noClaim, holds: func(c *Client) bool { return c.Browser.Fake() }},
	"member":       {verdicts: verdictWords["any"], holds: func(c *Client) bool { return c.Standing == Member }, readsPass: true},
	"passed":       {verdicts: verdictWords["any"], holds: func(c *Client) bool { return c.Passed }, readsPass: true},
})

func withSignalWords(words map[string]clientWord) map[string]clientWord {
	for _, name := range verify.BrowserSignalNames() {
		signal, _ := verify.ParseBrowserSignal(name)
		hasSignal := func(c *Client) bool { return c.Browser.Has(signal) }
		words["signal:"+name] = clientWord{verdicts: noClaim, holds: hasSignal, tripsPeople: true}
	}
	return words
}
