package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/suggest"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

var verdictWords = map[string][]verify.Verdict{
	"verified":   {verify.Verified},
	"signed":     {verify.Signed},
	"unverified": {verify.Unverified},
	"spoofed":    {verify.Spoofed},
	"claimed":    {verify.Verified, verify.Signed, verify.Unverified},
	"bots":       {verify.Verified, verify.Signed, verify.Unverified, verify.Spoofed},
	"any":        {verify.Verified, verify.Signed, verify.Unverified, verify.Spoofed, verify.None},
}

// Vocabulary is the words by which selectors choose among a catalogue's bots.
// It is immutable.
type Vocabulary struct {
	catalogue *bots.Catalogue
	words     map[string][]*bots.Bot
}

// NewVocabulary fails if a bot's id is already a word.
func NewVocabulary(catalogue *bots.Catalogue) (*Vocabulary, error) {
	words := map[string][]*bots.Bot{bots.Unlisted.ID: {bots.Unlisted}}
	add := func(bot *bots.Bot, word string) {
		word = strings.ToLower(word)
		words[word] = append(words[word], bot)
	}
	all := catalogue.Bots()
	for _, bot := range all {
		add(bot, string(bot.Class))
		add(bot, string(bot.Purpose))
		if strings.HasPrefix(string(bot.Purpose), "ai_") {
			add(bot, "ai")
		}
		if bot.Operator != "" {
			add(bot, "operator:"+bot.Operator)
		}
		if bot.Robots != "" {
			add(bot, "robots:"+string(bot.Robots))
		}
		for _, token := range bot.RobotsTokens {
			add(bot, "token:"+token)
		}
	}
	for _, bot := range all {
		if words[bot.ID] != nil || verdictWords[bot.ID] != nil {
			return nil, fmt.Errorf("bot %q: selectors already use that word; choose another id", bot.ID)
		}
		add(bot, bot.ID)
	}
	return &Vocabulary{catalogue, words}, nil
}

// Parse reads a selector from its terms. An unknown word, or a term that can
// never match, is an error.
func (v *Vocabulary) Parse(who []string, use Use) (*Selector, error) {
	s := new(Selector)
	var texts []string
	for text := range strings.FieldsSeq(strings.Join(who, " ")) {
		list, termUse, mark := &s.terms, use, ""
		if rest, ok := strings.CutPrefix(text, "!"); ok {
			list, termUse, mark, text = &s.exceptions, toExcept, "!", rest
		}
		t, err := v.parseTerm(text, termUse)
		if err != nil {
			return nil, err
		}
		if !v.canMatch(t) {
			return nil, fmt.Errorf("%q can never match: %s", mark+text, v.whyNever(t, mark))
		}
		*list = append(*list, t)
		texts = append(texts, mark+t.text)
	}
	s.text = strings.Join(texts, " ")
	switch {
	case s.text == "":
		return nil, errors.New(`say whom this is for: a bot ("gptbot"), a purpose ("ai") or a verdict ("spoofed")`)
	case s.terms == nil:
		return nil, fmt.Errorf(`%q only makes exceptions; start with whom to select, as in "bots %s"`, s.text, s.text)
	}
	return s, nil
}

func (v *Vocabulary) parseTerm(text string, use Use) (term, error) {
	t := term{use: use}
	words := strings.Split(text, "+")
	for i, written := range words {
		word := strings.ToLower(written)
		switch {
		case word == "":
			return t, fmt.Errorf(`%q lacks a word; write "verified+search" or "!search" without spaces`, text)
		case strings.Contains(word, "://"):
			agent, err := webbotauth.ParseAgent(written)
			if err != nil {
				return t, err
			}
			if t.signer != "" && t.signer != agent.Signer {
				return t, fmt.Errorf("%q can never match: a request has one signer; put a space between them", text)
			}
			word, t.signer = written, agent.Signer // brakes are stored as text, and the normal form may not read back
		case verdictWords[word] != nil:
			t.narrowVerdicts(verdictWords[word])
		case v.words[word] != nil:
			t.narrowBots(v.words[word])
			t.names = append(t.names, word)
		default:
			known := slices.Concat(slices.Sorted(maps.Keys(v.words)), slices.Sorted(maps.Keys(verdictWords)))
			return t, fmt.Errorf(`%w ("caddy botgate bots" lists them)`, suggest.Unknown("bot", written, known))
		}
		words[i] = word
	}
	t.text = strings.Join(words, "+")
	return t, nil
}

func (t *term) narrowVerdicts(allowed []verify.Verdict) {
	t.verdicts = slices.DeleteFunc(slices.Clone(allowed), func(v verify.Verdict) bool {
		return t.verdicts != nil && !slices.Contains(t.verdicts, v)
	})
}

func (t *term) narrowBots(allowed []*bots.Bot) {
	both := map[*bots.Bot]bool{}
	for _, bot := range allowed {
		if t.bots == nil || t.bots[bot] {
			both[bot] = true
		}
	}
	t.bots = both
}

// canMatch tries the term on every identity that a request can have.
func (v *Vocabulary) canMatch(t term) bool {
	possible := []verify.Identity{{}, signedBy(t.signer, nil)}
	if owner := v.catalogue.BySigner(t.signer); owner != nil {
		possible[1] = signedBy(t.signer, owner)
	}
	for _, bot := range append(v.catalogue.Bots(), bots.Unlisted) {
		if bot.TokenOnly() {
			continue
		}
		possible = append(possible, genuine(bot), verify.Identity{Bot: bot, Verdict: verify.Unverified})
		if bot.MismatchIsFake || !bot.HasAddresses() { // the latter by an invalid signature
			possible = append(possible, verify.Identity{Bot: bot, Verdict: verify.Spoofed})
		}
	}
	return slices.ContainsFunc(possible, func(id verify.Identity) bool {
		if id.Signer == "" && id.Bot != nil && id.Bot != bots.Unlisted {
			id.Signer, id.Signature = t.signer, verify.SignatureValid // anyone may sign under any name
		}
		return t.matches(&id)
	})
}

func (v *Vocabulary) whyNever(t term, mark string) string {
	asClaimed := t
	asClaimed.verdicts = verdictWords["claimed"]
	switch {
	case t.bots != nil && len(t.bots) == 0, t.verdicts != nil && len(t.verdicts) == 0:
		return `"+" joins words that must all hold; put a space between alternatives`
	case t.verdicts == nil && v.canMatch(asClaimed):
		return fmt.Sprintf("it needs proof, and there is no way to verify it; to go by the User-Agent alone, write %q", mark+"claimed+"+t.text)
	case t.bots != nil && !slices.ContainsFunc(slices.Collect(maps.Keys(t.bots)), func(b *bots.Bot) bool { return !b.TokenOnly() }):
		return "it is only a robots.txt token, which no request carries; name it in robots.txt instead"
	}
	return `no such client can have that verdict; "claimed" in its place selects all but impostors`
}
