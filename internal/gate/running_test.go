package gate

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/botgate/botgate/internal/gate/notify"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
)

// listen reloads the node with a webhook, and returns what that is told.
func (n *node) listen() *testkit.Log {
	told := new(testkit.Log)
	n.webhook = func(_ context.Context, event notify.Event) error {
		_, err := fmt.Fprintln(told, event.Name, event.Text)
		return err
	}
	n.reload()
	return told
}

func TestAnIncidentIsAnnouncedAndOutlastsARestart(t *testing.T) {
	inBubble(t, protect, func(t *testing.T, n *node) {
		told := n.listen()
		duringASwarm(n, make(twoWorkers, 2), asStranger, func() {
			testkit.Contains(t, told.String(), notify.IncidentBegan+" site.example is overloaded", "`/costly/*` from `browsers`")
			testkit.Equal(t, "past incidents while it lasts", len(n.Status().Incidents), 0)
		})
		time.Sleep(10 * time.Minute)
		testkit.Contains(t, told.String(), notify.IncidentEnded)
		testkit.Equal(t, "messages", told.Count("botgate_"), 2)

		n.restart()
		past := n.Status().Incidents
		testkit.Equal(t, "past incidents", len(past), 1)
		testkit.Equal(t, "its kind of URL", past[0].Flows[0].Kind, "/costly/*")
		testkit.Above(t, "strangers turned away", past[0].TurnedAway, 1000)
	})
}

func TestAnIncidentThatARestartEndsIsAnnouncedAsEnded(t *testing.T) {
	inBubble(t, protect, func(t *testing.T, n *node) {
		told := n.listen()
		duringASwarm(n, make(twoWorkers, 2), asStranger, func() {})
		n.reload()
		time.Sleep(2 * time.Second)
		testkit.Lacks(t, told.String(), notify.IncidentEnded)
		for range 2 {
			n.restart() // without Save, as in a crash
			time.Sleep(time.Minute)
			testkit.Equal(t, "messages of its end", told.Count("ended by a restart"), 1)
			testkit.AtLeast(t, "its length", n.Status().Incidents[0].Length(), 30*time.Second)
		}
	})
}

func TestAnIncidentThatAReloadEndsIsAnnouncedOnce(t *testing.T) {
	inBubble(t, protect, func(t *testing.T, n *node) {
		told := n.listen()
		duringASwarm(n, make(twoWorkers, 2), asStranger, func() {})
		testkit.Must(t, n.Save())
		old := n.Gate
		n.Gate, n.rules = nil, nil
		n.reload()
		time.Sleep(time.Millisecond)
		testkit.Must(t, old.Save()) // Caddy stops the old configuration last
		old.Stop()
		time.Sleep(time.Minute)
		n.reload()
		time.Sleep(time.Minute)
		testkit.Equal(t, "messages of its end", told.Count("ended by a restart"), 1)
	})
}

func TestASearchCrawlerThatIsKeptOutIsAnnouncedOnce(t *testing.T) {
	rules := []policy.Rule{
		{Action: policy.Deny, Matcher: "/closed", Who: []string{"googlebot"}},
		{Action: policy.Throttle, Who: []string{"search"}, Rate: "1/d"},
	}
	inBubble(t, rules, func(t *testing.T, n *node) {
		told := n.listen()
		for i := range 18 {
			n.googlebot("/closed")
			n.googlebot("/page")
			n.serve(n.input("bingbot", "203.0.113.9", "/"))
			time.Sleep(10 * time.Minute)
			if i == 12 {
				testkit.Lacks(t, told.String(), notify.SearchSlowed)
			}
		}
		testkit.Contains(t, told.String(), notify.SearchRefused+" The real googlebot", notify.SearchSlowed+" googlebot has been slowed on `site[.]example`")
		testkit.Equal(t, "messages", told.Count("\n"), 2)
	})
}

func TestStatusSaysWhetherAChallengeRuleIsChallenging(t *testing.T) {
	inBubble(t, []policy.Rule{{Action: policy.Challenge, Who: []string{"any"}, Over: "1/s"}}, func(t *testing.T, n *node) {
		state := func() string { return n.Status().Challenges[0].State() }
		asStranger(n.scraper(answerWith(http.StatusOK), 0), "/")
		testkit.Contains(t, state(), "not challenging")
		for i := range 10 {
			asStranger(n.scraper(answerWith(http.StatusOK), i), "/")
		}
		testkit.Equal(t, "in a swarm", state(), "challenging: past its allowance of 1/s")
		time.Sleep(2 * time.Minute)
		testkit.Contains(t, state(), "not challenging")
	})
}

func TestABrakeThatChallengesSparesRegularsAndEnds(t *testing.T) {
	inBubble(t, protect, func(t *testing.T, n *node) {
		site := answerWith(http.StatusOK)
		regular, newcomer := n.browser(site, 1), n.browser(site, 2)
		becomeReader(regular)
		time.Sleep(time.Minute)
		_, err := n.Brake(BrakeOrder{Who: []string{"any"}, For: time.Hour, Challenge: true})
		testkit.Must(t, err)
		synctest.Wait()
		for _, b := range []*browser{regular, newcomer, regular, newcomer} {
			testkit.Equal(t, "the page", b.open("/"), http.StatusOK)
			testkit.Equal(t, "parts that it lost", b.load(20, "/img/a.png", "image"), 0)
		}
		testkit.Equal(t, "challenges of the regular and the newcomer", [2]int{regular.challenges, newcomer.challenges}, [2]int{0, 1})
		testkit.Equal(t, "Googlebot is refused", n.googlebot("/").Refuses(), false)
		testkit.Equal(t, "a scraper", n.scraper(site, 1).status(http.MethodGet, "/", "document"), http.StatusTooManyRequests)
		testkit.Equal(t, "an older release takes it for lifted", (*n.memory.Brakes())[0].Until.IsZero(), true)
		time.Sleep(time.Hour)
		testkit.Equal(t, "a scraper afterwards", n.scraper(site, 2).status(http.MethodGet, "/", "document"), http.StatusOK)
	})
}
