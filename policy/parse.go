package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/netaddr/geo"
	"github.com/botgate/botgate/internal/text/suggest"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// Parse reads a selector from its terms. An unknown word, or a term that can
// never match, is an error.
func (v *Vocabulary) Parse(who []string, use Use) (*Selector, error) {
	s := new(Selector)
	var texts []string
	for text := range strings.FieldsSeq(strings.Join(who, " ")) {
		t, err := v.parseTerm(text, use)
		if err != nil {
			return nil, err
		}
		problem := t.unknown
		if problem == nil && !v.canMatch(t) {
			problem = fmt.Errorf("%q can never match: %s", text, v.whyNever(t))
		}
		if problem != nil && !v.tolerant {
			return nil, problem
		}
		if problem != nil {
			s.warnings = append(s.warnings, "until the catalogue changes, a term matches nobody: "+problem.Error())
		}
		if t.use == toExcept {
			s.exceptions = append(s.exceptions, t)
		} else {
			s.terms = append(s.terms, t)
		}
		texts = append(texts, t.mark()+t.text)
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

// mark returns what stands before the term's words.
func (t *term) mark() string {
	if t.use == toExcept {
		return "!"
	}
	return ""
}

func (v *Vocabulary) parseTerm(text string, use Use) (term, error) {
	text, isException := strings.CutPrefix(text, "!")
	if isException {
		use = toExcept
	}
	t := term{use: use}
	words := strings.Split(text, "+")
	for i, word := range words {
		prefix, prefixErr := netaddr.ParsePrefix(word)
		var err error
		switch {
		case v.takesAddresses && netaddr.LooksLikePrefix(word):
			err = prefixErr
			words[i] = prefix.String()
			t.addTest(inPrefix(prefix, use))
		case word == "":
			err = fmt.Errorf(`%q lacks a word; write "verified+search" or "!search" without spaces`, text)
		case strings.Contains(word, "://"):
			// A signer stays as it is written: brakes are stored as text, and its normal form may not read back.
			err = t.addSigner(word, text)
		default:
			words[i] = strings.Replace(strings.ToLower(word), "asn:as", "asn:", 1)
			err = v.addWord(&t, word)
		}
		if err != nil {
			return t, err
		}
	}
	t.text = strings.Join(words, "+")
	return t, checkOnePlace(words)
}

func (t *term) addSigner(url, termText string) error {
	agent, err := webbotauth.ParseAgent(url)
	if err != nil {
		return err
	}
	if t.signer != "" && t.signer != agent.Signer {
		return fmt.Errorf("%q can never match: a request has one signer; put a space between them", termText)
	}
	t.signer = agent.Signer
	return nil
}

func (v *Vocabulary) addWord(t *term, written string) error {
	word := strings.ToLower(written)
	if v.catalogue.Bot(word) != nil && !v.ignoresIDs {
		t.traits = append(t.traits, trait{field: byID, value: word})
		return nil
	}
	if trait, ok := v.words[word]; ok {
		t.traits = append(t.traits, trait)
		return nil
	}
	if verdicts, ok := verdictWords[word]; ok {
		t.narrowVerdicts(verdicts)
		return nil
	}
	if test, ok := clientWords[word]; ok {
		t.addTest(test)
		return nil
	}
	if isNetworkWord(word) {
		network, err := v.parseNetworkWord(word)
		t.networks = append(t.networks, network)
		return err
	}
	future, ok := futureTrait(word)
	if _, err := netaddr.ParsePrefix(word); err == nil || !ok {
		return v.unknownWord(written)
	}
	t.traits = append(t.traits, future)
	t.unknown = v.unknownWord(written)
	return nil
}

func (t *term) addTest(test clientWord) {
	t.narrowVerdicts(test.verdicts)
	t.tests = append(t.tests, test)
}

// narrowVerdicts keeps the verdicts that both the term and a new word allow.
func (t *term) narrowVerdicts(allowed []verify.Verdict) {
	both := []verify.Verdict{}
	for _, verdict := range allowed {
		if t.verdicts == nil || slices.Contains(t.verdicts, verdict) {
			both = append(both, verdict)
		}
	}
	t.verdicts = both
}

// unknownWord guesses what the writer meant, and says how to write that.
func (v *Vocabulary) unknownWord(written string) error {
	word := strings.ToLower(written)
	if _, err := netaddr.ParsePrefix(word); err == nil || word == "private_ranges" {
		return fmt.Errorf(`%q is an address, which needs a name. Write "network ours <cidr...>" in the global botgate block and `+
			`"network:ours" here; or define the matcher "@ours client_ip %s", and write "@ours any"`, written, word)
	}
	if geo.ParseASN(word) != 0 {
		return fmt.Errorf(`unknown bot %q; for an autonomous system, write "asn:%s"`, written, written)
	}
	for _, prefix := range []string{"operator:", "token:"} {
		if _, ok := v.words[prefix+word]; ok {
			return fmt.Errorf("unknown bot %q; did you mean %q?", written, prefix+word)
		}
	}
	if bot := v.catalogue.Claim(written); bot != nil && !bot.IsUnlisted() {
		return fmt.Errorf("unknown bot %q; did you mean %q?", written, bot.ID)
	}

	if signal, ok := strings.CutPrefix(word, "signal:"); ok {
		return suggest.Unknown("signal", signal, verify.BrowserSignalNames())
	}

	known := slices.Sorted(maps.Keys(v.words))
	for _, bot := range v.bots {
		known = append(known, bot.ID)
	}
	known = append(known, slices.Sorted(maps.Keys(verdictWords))...)
	known = append(known, slices.Sorted(maps.Keys(clientWords))...)
	known = append(known, hostingWord)
	isTypo := slices.ContainsFunc(known, func(other string) bool {
		return levenshtein.ComputeDistance(word, other) <= max(len(word)/4, 1)
	})
	if isTypo || strings.Contains(word, ":") {
		return fmt.Errorf(`%w ("caddy botgate bots" lists them)`, suggest.Unknown("bot", written, known))
	}
	return fmt.Errorf(`unknown bot %q; "caddy botgate bots" lists the known ones. `+
		`To add it, write "bot %s { user_agent %s }" in the global botgate block`, written, word, written)
}

// canMatch tries the term on every identity that a request can have.
func (v *Vocabulary) canMatch(t term) bool {
	t = t.whoever()
	signed := signedBy(t.signer, v.catalogue.BySigner(t.signer))
	person := Client{}
	if t.matches(&person) || t.matches(&signed) || anyIdentityMatches(t, claimantForms(bots.Unlisted)) {
		return true
	}
	for _, bot := range v.bots {
		if !t.fits(bot) {
			continue
		}
		forms := claimantForms(bot)
		for i := range forms { // anyone may sign under any name
			forms[i].Signer = t.signer
			forms[i].Signature = verify.SignatureValid
		}
		if anyIdentityMatches(t, forms) {
			return true
		}
	}
	return false
}

func anyIdentityMatches(t term, ids []Client) bool {
	return slices.ContainsFunc(ids, func(id Client) bool { return t.matches(&id) })
}

func (v *Vocabulary) whyNever(t term) string {
	var fitting, sending int
	for _, bot := range append(slices.Clip(v.bots), bots.Unlisted) {
		if t.fits(bot) {
			fitting++
		}
		if t.fits(bot) && !bot.TokenOnly() {
			sending++
		}
	}
	asClaimed := t
	asClaimed.verdicts = verdictWords["claimed"]
	switch {
	case fitting == 0, t.verdicts != nil && len(t.verdicts) == 0:
		return `"+" joins words that must all hold; put a space between alternatives`
	case slices.Equal(t.verdicts, []verify.Verdict{verify.None}):
		return "a client that names no bot is not also a bot; put a space between alternatives"
	case t.verdicts == nil && v.canMatch(asClaimed):
		const format = "it needs proof, and there is no way to verify it; to go by the User-Agent alone, write %q"
		return fmt.Sprintf(format, t.mark()+"claimed+"+t.text)
	case sending == 0:
		return "it is only a robots.txt token, which no request carries; name it in robots.txt instead"
	}
	return `no such client can have that verdict; "claimed" in its place selects all but impostors`
}
