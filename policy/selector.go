package policy

import (
	"slices"

	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// Use says what a selector is for. A typed User-Agent can cost a client
// something but earns it nothing, so the use decides what a term without a
// verdict word means.
type Use uint8

const (
	// ToRefuse selects whoever claims the name and is not disproven.
	ToRefuse Use = iota
	// ToAllow selects only those who are proven.
	ToAllow
	// toExcept selects those who are proven, or in doubt.
	toExcept
)

// Selector chooses clients by identity. It holds words, not catalogue entries,
// so it goes on working when the catalogue is replaced. It is immutable.
type Selector struct {
	text              string
	terms, exceptions []term
	// warnings name the terms that match nobody in today's catalogue.
	warnings []string
}

// term is a set of words that must all hold.
type term struct {
	text string
	use  Use
	// traits are what the bot must have. With none, people may match.
	traits []trait
	// tests are what the request must show, whoever it is from.
	tests []clientWord
	// networks are where the client must be.
	networks []networkWord
	signer   string
	// verdicts is nil if no word gives any.
	verdicts []verify.Verdict
	// unknown says which word a tolerant vocabulary lacks, or is nil.
	unknown error
}

// String returns the selector as it was written, with its words in lower case.
func (s *Selector) String() string { return s.text }

// Warnings says which terms a Tolerant vocabulary took on trust.
func (s *Selector) Warnings() []string { return slices.Clone(s.warnings) }

// Matches reports whether the selector chooses a client.
func (s *Selector) Matches(id *Client) bool {
	return anyMatches(s.terms, id) && !anyMatches(s.exceptions, id)
}

func anyMatches(terms []term, id *Client) bool {
	for i := range terms {
		if terms[i].matches(id) {
			return true
		}
	}
	return false
}

func (t *term) matches(id *Client) bool {
	return t.fits(id.Bot) && t.matchesSigner(id) && t.matchesVerdict(id) && t.passesTests(id) && t.fitsLocation(id)
}

func (t *term) fitsLocation(id *Client) bool {
	for _, word := range t.networks {
		if !word.holds(id.Location, t.use) {
			return false
		}
	}
	return true
}

// isOnlyNetworks reports whether the term says where clients are, and nothing of who.
func (t *term) isOnlyNetworks() bool {
	return t.networks != nil && t.traits == nil && t.verdicts == nil && t.signer == ""
}

// whoever returns the term without the words that any client can pass or fail.
func (t *term) whoever() term {
	plain := *t
	if t.isOnlyNetworks() {
		plain.verdicts = verdictWords["any"]
	}
	plain.tests, plain.networks = nil, nil
	return plain
}

func (t *term) passesTests(id *Client) bool {
	for _, test := range t.tests {
		if !test.holds(id) {
			return false
		}
	}
	return true
}

// fits reports whether a bot, which is nil for a person, has all of the term's traits.
func (t *term) fits(bot *bots.Bot) bool {
	for _, trait := range t.traits {
		if bot == nil || !trait.holds(bot) {
			return false
		}
	}
	return true
}

func (t *term) matchesSigner(id *Client) bool {
	if t.signer == "" {
		return true
	}
	// A replayed signature keeps the signer's name, but earns nothing by it.
	return t.signer == id.Signer && (t.use == ToRefuse || id.Signature == verify.SignatureValid)
}

func (t *term) matchesVerdict(id *Client) bool {
	switch {
	case t.verdicts != nil:
		return slices.Contains(t.verdicts, id.Verdict)
	case t.signer != "":
		return true
	case t.isOnlyNetworks(): // search crawlers and webhooks come from everywhere
		return t.use != ToRefuse || id.Verdict != verify.Verified && !id.cannotBeChecked()
	case t.use == ToRefuse:
		return id.Verdict != verify.None && id.Verdict != verify.Spoofed
	case t.use == toExcept && id.InDoubt():
		return true
	}
	return id.Verdict == verify.Verified
}

// needsProof reports whether the term selects only verified bots, without saying so.
func (t *term) needsProof() bool {
	return t.use != ToRefuse && t.verdicts == nil && t.signer == "" && !t.isOnlyNetworks()
}

// names reports whether the selector picks the client's bot on purpose, by its
// id or its purpose, rather than as one of a crowd.
func (s *Selector) names(id *Client) bool {
	if id.Bot == nil {
		return false
	}
	asGenuine := genuine(id.Bot)
	asGenuine.Location = id.Location
	for _, t := range s.terms {
		isNamed := slices.ContainsFunc(t.traits, trait.isName)
		if isNamed && (t.matches(id) || t.matches(&asGenuine)) {
			return true
		}
	}
	return false
}

// Signers returns the signers that the selector names.
func (s *Selector) Signers() []string {
	var signers []string
	for _, t := range slices.Concat(s.terms, s.exceptions) {
		if t.signer != "" {
			signers = append(signers, t.signer)
		}
	}
	return signers
}

// ReachesPeople reports whether the selector may choose a client that makes no claim.
func (s *Selector) ReachesPeople() bool {
	return slices.ContainsFunc(s.terms, func(t term) bool {
		t = t.whoever()
		return t.matches(&Client{})
	})
}

// ReadsPass reports whether the selector asks if a client has met a challenge.
func (s *Selector) ReadsPass() bool {
	for _, t := range slices.Concat(s.terms, s.exceptions) {
		if slices.ContainsFunc(t.tests, func(word clientWord) bool { return word.readsPass }) {
			return true
		}
	}
	return false
}

// Reaches reports whether the selector can choose a request that really is the bot's.
func (s *Selector) Reaches(bot *bots.Bot) bool {
	return slices.ContainsFunc(genuineForms(bot), func(id Client) bool { return s.Matches(&id) })
}
