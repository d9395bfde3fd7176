package policy

import (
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
	// A bot that only a feed of names knows is still unlisted.
	isUnlisted
	isListed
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
	case isUnlisted:
		return bot.IsUnlisted()
	case isListed:
		return !bot.IsUnlisted()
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
	// ignoresIDs means that a word is never a bot's id. Otherwise an id wins over any other meaning.
	ignoresIDs bool
	// tolerant means that the catalogue may change, so no word is sure to be wrong.
	tolerant bool
	// networks is nil if words about networks are taken on trust.
	networks *Networks
	// takesAddresses means that an address or a prefix is a word.
	takesAddresses bool
}

// IsWord reports whether a bot with this id would take the place of a selector word.
func IsWord(id string) bool {
	_, isClientWord := clientWords[id]
	isTrait := id == "ai" || id == bots.Unlisted.ID ||
		slices.Contains(bots.Classes(), bots.Class(id)) || slices.Contains(bots.Purposes(), bots.Purpose(id))
	return isTrait || isClientWord || isNetworkWord(id) || verdictWords[id] != nil
}

// NewVocabulary returns the words for a catalogue.
func NewVocabulary(catalogue *bots.Catalogue) *Vocabulary {
	v := &Vocabulary{catalogue: catalogue, bots: catalogue.Bots(), words: map[string]trait{}}
	v.words[bots.Unlisted.ID] = trait{field: isUnlisted}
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
	return v
}

func (v *Vocabulary) withoutIDs() *Vocabulary {
	plain := *v
	plain.ignoresIDs = true
	return &plain
}

// Tolerant returns the vocabulary for a catalogue that is refreshed from outside.
// A word that it lacks may come or may have gone, so that is a warning, not an error.
func (v *Vocabulary) Tolerant() *Vocabulary {
	tolerant := *v
	tolerant.tolerant = true
	return &tolerant
}

// WithNetworks returns a vocabulary that refuses a word which the configuration could not answer.
func (v *Vocabulary) WithNetworks(networks Networks) *Vocabulary {
	checked := *v
	checked.networks = &networks
	return &checked
}

// WithAddresses returns the vocabulary of the brake, in which an address or a prefix is a word.
func (v *Vocabulary) WithAddresses() *Vocabulary {
	wider := *v
	wider.takesAddresses = true
	return &wider
}

// futureTrait returns what an unknown word would mean if the catalogue had it.
func futureTrait(word string) (t trait, ok bool) {
	prefix, value, hasPrefix := strings.Cut(word, ":")
	switch {
	case !hasPrefix:
		return trait{byID, word}, true
	case prefix == "operator":
		return trait{byOperator, value}, true
	case prefix == "token":
		return trait{byToken, value}, true
	}
	return trait{}, false
}

func (v *Vocabulary) add(prefix string, field field, value string) {
	if value != "" {
		v.words[prefix+strings.ToLower(value)] = trait{field, value}
	}
}
