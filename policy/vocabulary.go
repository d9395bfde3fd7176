package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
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

// trait is what one word asks of a bot: a field of its entry, and a value.
type trait struct {
	field field
	value string
}

type field uint8

const (
	byID field = iota
	byPurpose
	byPurposePrefix
	byClass
	byOperator
	byConduct
	byToken
)

func (t trait) holds(bot *bots.Bot) bool {
	switch t.field {
	case byID:
		return bot.ID == t.value
	case byPurpose:
		return string(bot.Purpose) == t.value
	case byPurposePrefix:
		return strings.HasPrefix(string(bot.Purpose), t.value)
	case byClass:
		return string(bot.Class) == t.value
	case byOperator:
		return strings.EqualFold(bot.Operator, t.value)
	case byConduct:
		return string(bot.Robots) == t.value
	case byToken:
		return slices.ContainsFunc(bot.RobotsTokens, func(token string) bool { return strings.EqualFold(token, t.value) })
	}
	return false
}

// isName reports whether the trait picks a bot on purpose, rather than as one of a crowd.
func (t trait) isName() bool { return t.field == byID || t.field == byPurpose }

// Vocabulary is the words by which selectors choose among a catalogue's bots.
// It is immutable.
type Vocabulary struct {
	catalogue *bots.Catalogue
	bots      []*bots.Bot
	words     map[string]trait
}

// NewVocabulary fails if a bot's id is already a word.
func NewVocabulary(catalogue *bots.Catalogue) (*Vocabulary, error) {
	v := &Vocabulary{catalogue: catalogue, bots: catalogue.Bots(), words: map[string]trait{}}
	v.words[bots.Unlisted.ID] = trait{byID, bots.Unlisted.ID}
	v.words["ai"] = trait{byPurposePrefix, "ai_"}
	for _, class := range bots.Classes() {
		v.add("", byClass, string(class))
	}
	for _, purpose := range bots.Purposes() {
		v.add("", byPurpose, string(purpose))
	}
	for _, bot := range v.bots {
		v.add("operator:", byOperator, bot.Operator)
		v.add("robots:", byConduct, string(bot.Robots))
		for _, token := range bot.RobotsTokens {
			v.add("token:", byToken, token)
		}
	}
	for _, bot := range v.bots {
		_, isTaken := v.words[bot.ID]
		if isTaken || verdictWords[bot.ID] != nil {
			return nil, fmt.Errorf("bot %q: selectors already use that word; choose another id", bot.ID)
		}
		v.add("", byID, bot.ID)
	}
	return v, nil
}

func (v *Vocabulary) add(prefix string, field field, value string) {
	if value != "" {
		v.words[prefix+strings.ToLower(value)] = trait{field, value}
	}
}
