package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/testkit"
)

// deliver runs an outbox beside a test, on the clock of package synctest, and returns every attempt.
func deliver(t *testing.T, answer func() error, test func(*Outbox)) (attempts []Event, status decision.NotifyStatus) {
	synctest.Test(t, func(t *testing.T) {
		var outbox Outbox
		var running sync.WaitGroup
		ctx, cancel := context.WithCancel(t.Context())
		running.Go(func() {
			outbox.Run(ctx, func(_ context.Context, event Event) error {
				attempts = append(attempts, event)
				return answer()
			}, new(testkit.Log).Logger())
		})
		test(&outbox)
		time.Sleep(time.Hour)
		cancel()
		running.Wait()
		status = outbox.Status()
	})
	return attempts, status
}

func TestAFlappingIncidentDoesNotFloodAndItsLastMessageIsTrue(t *testing.T) {
	sent, status := deliver(t, func() error { return nil }, func(outbox *Outbox) {
		for i := range 360 {
			outbox.Add(Event{Name: []string{IncidentBegan, IncidentEnded}[i%2], Site: "a", Text: fmt.Sprint("change ", i)})
			time.Sleep(10 * time.Second)
			if i == 100 {
				outbox.Add(Event{Name: IncidentBegan, Site: "b", Text: "another site"})
			}
		}
	})
	testkit.AtMost(t, "messages for an hour of flapping", len(sent), burst+4+2)
	testkit.Equal(t, "the first two", sent[0].Name+" "+sent[1].Name, IncidentBegan+" "+IncidentEnded)
	testkit.Contains(t, fmt.Sprint(sent), "another site")
	testkit.Contains(t, sent[len(sent)-1].Text, "change 359", "left out")
	testkit.Equal(t, "the status", status, decision.NotifyStatus{Delivered: len(sent)})
}

func TestAFailedDeliveryIsTriedAgainAFewTimes(t *testing.T) {
	add := func(outbox *Outbox) { outbox.Add(Event{Name: SearchSlowed, Bot: "googlebot"}) }
	_, status := deliver(t, func() error { return errors.New("down") }, add)
	testkit.Equal(t, "a receiver that stays down", status, decision.NotifyStatus{Failures: 4, Lost: 1, Error: "down"})

	answers := []error{errors.New("down"), nil}
	_, status = deliver(t, func() (err error) {
		err, answers = answers[0], answers[1:]
		return err
	}, add)
	testkit.Equal(t, "one that comes back", status, decision.NotifyStatus{Failures: 1, Delivered: 1})
}

func TestASlowReceiverKeepsNobodyWaiting(t *testing.T) {
	slow := func() error {
		time.Sleep(time.Minute)
		return errors.New("timed out")
	}
	attempts, _ := deliver(t, slow, func(outbox *Outbox) {
		outbox.Add(Event{Name: IncidentBegan, Site: "a"})
		time.Sleep(2 * deliverEvery)
		began := time.Now()
		outbox.Add(Event{Name: IncidentEnded, Site: "a"})
		outbox.Status()
		testkit.Equal(t, "the wait", time.Since(began), 0)
	})
	testkit.Equal(t, "what is tried next", attempts[1].Name, IncidentEnded)
}

func TestAWebhookPostsWhatChatsReadAndFollowsNoRedirect(t *testing.T) {
	var got []map[string]string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message map[string]string
		testkit.Must(t, json.NewDecoder(r.Body).Decode(&message))
		got = append(got, message)
		if r.URL.Path == "/moved/SECRET" {
			http.Redirect(w, r, "/SECRET", http.StatusTemporaryRedirect)
		}
	}))
	post := func(path string) error {
		receive, err := Webhook(server.URL + path)
		testkit.Must(t, err)
		return receive(t.Context(), Event{Name: IncidentBegan, Site: "a", Text: "news"})
	}
	testkit.Must(t, post("/SECRET"))
	redirected := post("/moved/SECRET")
	server.Close()
	testkit.Fails(t, redirected, "307", "final URL")
	testkit.Equal(t, "posts", len(got), 2)
	testkit.Equal(t, "the message", fmt.Sprint(got[0]), "map[content:news event:botgate_incident_began site:a text:news]")
	down := post("/SECRET")
	testkit.Fails(t, down, "refused")
	testkit.Lacks(t, fmt.Sprint(down, redirected), "SECRET")
}

func TestQuotedTextIsNoMentionAndNoLink(t *testing.T) {
	for _, text := range []string{
		"@everyone", "<!channel>", "<@U123>", "<#C1>", "`@here`", "https://evil.example/", "[a](http://evil.example)", "www.evil.example",
		"a\n@all", "evil。example ＠all", "\xff\u202e", `\`, strings.Repeat(".", 500),
	} {
		quoted := Quote(text)
		inside := strings.ReplaceAll(quoted[1:len(quoted)-1], "[.]", "")
		testkit.Lacks(t, inside, "`", "@", "<", ">", "#", "://", ".example", "\n", "。", "＠", "\u202e", `\`)
		testkit.AtMost(t, "the length", len(quoted), 105)
	}
	testkit.Equal(t, "a kind of URL", Quote("/a/blame/…"), "`/a/blame/…`")
}
