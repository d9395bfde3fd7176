package policy

import "github.com/botgate/botgate/verify"

// This file has the selector words for clients that name no bot.

// clientTest is what one such word asks of a request.
type clientTest struct {
	kind   testKind
	signal verify.BrowserSignal
}

type testKind uint8

const (
	noTest testKind = iota
	namesBrowser
	isSuspect
	isFake
	hasSignal
	hasPass
)

func (t clientTest) holds(id *verify.Identity) bool {
	switch t.kind {
	case namesBrowser:
		return id.Browser.Mozilla()
	case isSuspect:
		return id.Browser.Suspect()
	case isFake:
		return id.Browser.Fake()
	case hasSignal:
		return id.Browser.Has(t.signal)
	case hasPass:
		return id.Passed
	default:
		return true
	}
}

// verdicts returns those that a client can have, and pass the test.
func (t clientTest) verdicts() []verify.Verdict {
	if t.kind == hasPass {
		return verdictWords["any"] // a bot that is not verified can be challenged too
	}
	return []verify.Verdict{verify.None}
}

// clientWords came after bot blocks did, so a bot with one of them as its id wins.
var clientWords = func() map[string]clientTest {
	words := map[string]clientTest{
		"anonymous":    {kind: noTest},
		"browser":      {kind: namesBrowser},
		"suspect":      {kind: isSuspect},
		"fake_browser": {kind: isFake},
		"passed":       {kind: hasPass},
	}
	for _, name := range verify.BrowserSignalNames() {
		signal, _ := verify.ParseBrowserSignal(name)
		words["signal:"+name] = clientTest{kind: hasSignal, signal: signal}
	}
	return words
}()

// warnOfSuspects warns of a rule that refuses by signals which real people trip.
func (p *Policy) warnOfSuspects(rule *Rule) {
	for _, t := range rule.selector.terms {
		for _, test := range t.tests {
			if test.kind == isSuspect || test.kind == hasSignal {
				p.warnings = append(p.warnings, rule.describe(`real people trip some browser signals, and this locks them out; `+
					`"challenge" in its place lets them through`))
				return
			}
		}
	}
}
