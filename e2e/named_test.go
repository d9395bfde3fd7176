package e2e

import (
	"net/http"
	"sync"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// twiceNamed puts the same named directive in a site, inside its handle block, and in its error route.
func twiceNamed(rules, answer string) config {
	directive := "botgate {\nname shop\n" + rules + "\n}\n"
	return config{blocks: ":PORT {\n" + directive + "handle {\n" + directive + answer + "\n}\n" +
		"handle_errors {\n" + directive + "respond sorry\n}\n}"}
}

func TestRequestThatMeetsOneNameTwicePaysOnce(t *testing.T) {
	t.Parallel()
	s := start(t, twiceNamed("throttle bots 2/h", "error /missing 404\nrespond ok"))
	s.expect(googlebot, "/", 200, 200, 429)
	s.expect(gptbot, "/missing", 404, 404, 429)

	s = startChallenging(t, twiceNamed("challenge any {\nover 2/h\nburst 2\nbudget 1/h\n}", "respond ok"))
	s.expect(person, "/", 200, 200, 429)
	testkit.Equal(t, "with a pass", s.navigate(person, "/", s.earnPass(person, "/")).status, 200)
}

func TestRequestThatMeetsOneNameTwiceIsInFlightOnce(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}), make(chan struct{})
	backend := upstream(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			arrived <- struct{}{}
			<-release
		}
	})
	s := start(t, twiceNamed("shed bots {\nconcurrency 2\n}", "reverse_proxy "+backend))
	var slow sync.WaitGroup
	for _, c := range []client{person, googlebot} {
		s.expect(gptbot, "/", 200)
		slow.Go(func() { testkit.Equal(t, "a slow request", s.get(c, "/slow").status, 200) })
		<-arrived
	}
	s.expect(gptbot, "/", 503)
	close(release)
	slow.Wait()
	s.expect(gptbot, "/", 200, 200, 200)
}

func TestObservingSpendsNoBudgetOfADirectiveThatEnforces(t *testing.T) {
	t.Parallel()
	s := start(t, config{blocks: `:PORT {
		handle /stage {
			botgate {
				name shop
				mode observe
				throttle bots 1/h
			}
		}
		handle {
			botgate {
				name shop
				throttle bots 1/h
			}
		}
	}`})
	s.expect(gptbot, "/stage", 200, 200)
	s.expect(gptbot, "/live", 200, 429)
}

func TestRequestThatAnEnforcingDirectiveAllowedIsLoggedAsEnforcedInEitherOrder(t *testing.T) {
	t.Parallel()
	const enforcing, observing = "botgate\n", "botgate {\nmode observe\n}\n"
	for directives, want := range map[string]bool{enforcing + observing: true, observing + enforcing: true, observing + observing: false} {
		s := start(t, config{blocks: ":PORT {\nroute {\n" + directives + "respond ok\n}\n}"})
		testkit.Equal(t, directives, s.expectDecision(gptbot, "/", "200 gptbot verified range").Enforced, want)
	}
}
