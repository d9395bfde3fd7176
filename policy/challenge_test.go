package policy

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
)

// generateChallengingPolicy mixes challenge rules with all other kinds, and keeps the rules that load.
func generateChallengingPolicy(t *rapid.T) *Policy {
	challenge := rapid.Custom(func(t *rapid.T) Rule {
		other := generateRule(t)
		return Rule{
			Action:  Challenge,
			Matcher: other.Matcher,
			Who:     append(other.Who, "anonymous"),
			Status:  rapid.SampledFrom([]int{0, 429, 503}).Draw(t, "status"),
			Over:    rapid.SampledFrom([]string{"", "5/s"}).Draw(t, "over"),
		}
	})
	var rules []Rule
	for _, rule := range rapid.SliceOfN(rapid.OneOf(challenge, challenge, rapid.Custom(generateRule)), 1, 6).Draw(t, "rules") {
		if _, err := New(vocabulary, append(rules, rule)); err == nil {
			rules = append(rules, rule)
		}
	}
	if rapid.Bool().Draw(t, "defaults") {
		rules = append(rules, Defaults()...)
	}
	p, err := New(vocabulary, rules)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// crawlerForms are the ways in which a real search crawler can reach the rules.
var crawlerForms = []struct {
	identity string
	// forwarded is for a crawler behind a proxy that is not trusted. Anyone can
	// look like that, so it may be told to come back in place of a challenge.
	forwarded bool
}{
	{identity: "verified"},
	{identity: "verified - https://a.example"},
	{identity: "unverified list_unavailable"},
	{identity: "unverified dns_error"},
	{identity: "unverified proxy_address"},
	{identity: "unverified no_match", forwarded: true},
	{identity: "spoofed", forwarded: true},
}

func TestNoPolicyChallengesASearchCrawlerThatIsVerifiedOrInDoubt(t *testing.T) {
	var crawlers []string
	for _, bot := range vocabulary.bots {
		if bot.Purpose == bots.Search && bot.HasAddresses() {
			crawlers = append(crawlers, bot.ID)
		}
	}
	othersChallenged := 0
	rapid.Check(t, func(t *rapid.T) {
		p := generateChallengingPolicy(t)
		method := rapid.SampledFrom([]string{"GET", "HEAD"}).Draw(t, "method")
		for _, id := range []string{"googlebot", rapid.SampledFrom(crawlers).Draw(t, "crawler")} {
			for _, form := range crawlerForms {
				f := facts(id+" "+form.identity, "/a", "")
				f.Method = method
				f.Client.Forwarded = form.forwarded
				intent := p.Decide(f)
				if len(intent.Challenge) > 0 {
					t.Fatalf("%v challenges %s, %+v", intent.Challenge, id, form)
				}
				refusedByChallenge := intent.Rule != nil && intent.Rule.Action == Challenge
				if refusedByChallenge && (!form.forwarded || !intent.Softened) {
					t.Fatalf("%q gives %s, %+v, a %d", intent.Rule, id, form, intent.Status)
				}
			}
		}
		othersChallenged += len(p.Decide(facts("googlebot unverified no_match", "/a", "")).Challenge)
	})
	testkit.Above(t, "some generated policy challenged a client that only typed the name", othersChallenged, 0)
}
