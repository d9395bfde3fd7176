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

// Selector chooses clients by identity. It is immutable.
type Selector struct {
	text              string
	terms, exceptions []term
}

// term is a set of words that must all hold.
type term struct {
	text string
	use  Use
	// bots is nil if no word narrows them, so that people may match.
	bots   map[*bots.Bot]bool
	signer string
	// verdicts is nil if no word gives any.
	verdicts []verify.Verdict
	// names are the words that count as naming a bot: ids and purposes.
	names []string
}

// String returns the selector as it was written, with its words in lower case.
func (s *Selector) String() string { return s.text }

// Matches reports whether the selector chooses a client.
func (s *Selector) Matches(id *verify.Identity) bool {
	return anyMatches(s.terms, id) && !anyMatches(s.exceptions, id)
}

func anyMatches(terms []term, id *verify.Identity) bool {
	for i := range terms {
		if terms[i].matches(id) {
			return true
		}
	}
	return false
}

func (t *term) matches(id *verify.Identity) bool {
	switch {
	case t.bots != nil && !t.bots[id.Bot], t.signer != "" && t.signer != id.Signer:
		return false
	case t.signer != "" && t.use != ToRefuse && id.Signature != verify.SignatureValid:
		return false // a replay keeps the name, but earns nothing by it
	case t.verdicts != nil:
		return slices.Contains(t.verdicts, id.Verdict)
	case t.signer != "":
		return true
	case t.use == ToRefuse:
		return id.Verdict != verify.None && id.Verdict != verify.Spoofed
	}
	return id.Verdict == verify.Verified || t.use == toExcept && id.InDoubt()
}

// names reports whether the selector picks the client's bot on purpose, by its
// id or its purpose, rather than as one of a crowd.
func (s *Selector) names(id *verify.Identity) bool {
	if id.Bot == nil {
		return false
	}
	asGenuine := genuine(id.Bot)
	return slices.ContainsFunc(s.terms, func(t term) bool {
		return (slices.Contains(t.names, id.Bot.ID) || slices.Contains(t.names, string(id.Bot.Purpose))) &&
			(t.matches(id) || t.matches(&asGenuine))
	})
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

// Reaches reports whether the selector can choose a request that really is the bot's.
func (s *Selector) Reaches(bot *bots.Bot) bool {
	return slices.ContainsFunc(genuineForms(bot), func(id verify.Identity) bool { return s.Matches(&id) })
}

// genuine is the identity of a bot's own request when all goes well.
func genuine(bot *bots.Bot) verify.Identity {
	if bot.Verifiable() {
		return verify.Identity{Bot: bot, Verdict: verify.Verified}
	}
	return verify.Identity{Bot: bot, Verdict: verify.Unverified, Reason: verify.NoMethod}
}

// genuineForms adds the bot's signed requests to genuine.
func genuineForms(bot *bots.Bot) []verify.Identity {
	if bot.TokenOnly() {
		return nil
	}
	forms := []verify.Identity{genuine(bot)}
	for _, signer := range bot.Signers {
		forms = append(forms, signedBy(signer, bot))
	}
	return forms
}

// signedBy is the identity that a valid signature gives; bot is nil for a signer outside the catalogue.
func signedBy(signer string, bot *bots.Bot) verify.Identity {
	id := verify.Identity{Bot: bot, Verdict: verify.Verified, Signature: verify.SignatureValid, Signer: signer}
	if bot == nil {
		id.Bot, id.Verdict = bots.Unlisted, verify.Signed
	}
	return id
}
