package catalogue

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
)

func open(t *testing.T, config Config) (*Follower, *testkit.Log) {
	t.Helper()
	log := new(testkit.Log)
	config.Log = log.Logger()
	f, err := Open(config)
	testkit.Must(t, err)
	return f, log
}

// claim returns the id of the bot that a User-Agent claims, or "" for a person.
func claim(f *Follower, userAgent string) string {
	bot := f.Current().Claim(userAgent)
	if bot == nil {
		return ""
	}
	return bot.ID
}

// update runs the downloads that are due, and reports whether the catalogue has changed.
func update(t *testing.T, f *Follower) bool {
	changed := f.Update(t.Context())
	f.Wait()
	return f.Update(t.Context()) || changed
}

// entry returns a valid [[bot]] table, to which more fields can be appended.
func entry(id, token string) string {
	return fmt.Sprintf("[[bot]]\nid = %q\nclass = 'common'\npurpose = 'ai_training'\nuser_agent = [%q]\n", id, token)
}

// publisher serves one document.
type publisher struct {
	url      string
	text     atomic.Pointer[string]
	requests atomic.Int64
}

func publish(t *testing.T, text string) *publisher {
	p := new(publisher)
	p.text.Store(&text)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		p.requests.Add(1)
		_, _ = io.WriteString(w, *p.text.Load())
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

// feedKinds gives, for each option, a Config that follows a location and a document that brings AcmeBot.
var feedKinds = map[string]struct {
	config func(location string) Config
	text   string
}{
	catalogueOption: {
		config: func(location string) Config { return Config{Catalogue: location} },
		text:   entry("acmebot", "AcmeBot"),
	},
	namesOption: {
		config: func(location string) Config { return Config{Names: location} },
		text:   "{\n\"AcmeBot\": {\"function\": \"AI Data Scrapers\"}\n}\n",
	},
}

func TestTheZeroConfigGivesTheBuiltInCatalogue(t *testing.T) {
	f, _ := open(t, Config{})
	testkit.Equal(t, "the catalogue", f.Current(), bots.Builtin())
	testkit.Equal(t, "changed", update(t, f), false)
}

func TestAFeedTakesEffectWhenItChanges(t *testing.T) {
	for option, kind := range feedKinds {
		t.Run(option, func(t *testing.T) {
			var clock testkit.Clock
			p := publish(t, kind.text)
			config := kind.config(p.url)
			config.Now = clock.Now
			f, log := open(t, config)
			testkit.Equal(t, "downloads while loading", p.requests.Load(), 0)
			testkit.Equal(t, "changed by the first download", update(t, f), true)
			testkit.Equal(t, "the origin", string(f.Current().Claim("AcmeBot/1.0").Origin), option)

			clock.Advance(6 * time.Hour)
			testkit.Equal(t, "changed by the same text", update(t, f), false)
			testkit.Equal(t, "downloads", p.requests.Load(), 2)

			p.text.Store(new(strings.NewReplacer("Acme", "Zeta", "acme", "zeta").Replace(kind.text)))
			clock.Advance(6 * time.Hour)
			testkit.Equal(t, "changed by a new text", update(t, f), true)
			testkit.Equal(t, "the new bot", claim(f, "ZetaBot/1.0"), "zetabot")
			testkit.Equal(t, "the bot that has gone", claim(f, "AcmeBot/1.0"), "unlisted")
			testkit.Equal(t, "the log", log.String(), "")
		})
	}
}

func TestABadFeedKeepsTheLastGoodOne(t *testing.T) {
	for option, kind := range feedKinds {
		for name, bad := range map[string]struct{ text, cause string }{
			"empty":      {text: " \n", cause: "it is empty"},
			"HTML":       {text: "<!doctype html><title>Sign in</title>", cause: "HTML"},
			"oversized":  {text: kind.text + strings.Repeat("\n", maxFeedBytes), cause: "over 4 MiB"},
			"cut short":  {text: kind.text[:len(kind.text)-4]},
			"no entries": {text: "{}"},
			"an error":   {text: `{"error": {"message": "rate limit"}}`},
		} {
			t.Run(option+"/"+name, func(t *testing.T) {
				var clock testkit.Clock
				p := publish(t, kind.text)
				config := kind.config(p.url)
				config.Now = clock.Now
				f, log := open(t, config)
				update(t, f)

				p.text.Store(&bad.text)
				clock.Advance(6 * time.Hour)
				testkit.Equal(t, "changed", update(t, f), false)
				testkit.Equal(t, "the bot", claim(f, "AcmeBot/1.0"), "acmebot")
				testkit.Contains(t, log.String(), "keeping the last good copy", bad.cause)
				status := f.Status()[0]
				testkit.Equal(t, "failures", status.Failures, 1)
				testkit.Equal(t, "entries", status.Entries, 1)
				testkit.Equal(t, "age", status.AgeSeconds, 6*3600)
			})
		}
	}
}

func TestARestartAndAReloadKeepTheLastGoodCopy(t *testing.T) {
	for option, kind := range feedKinds {
		p := publish(t, kind.text)
		stored := kind.config(p.url)
		stored.Storage = testkit.Storage(t.TempDir())
		cached := kind.config(p.url)
		cached.Cache = new(Cache)
		for _, config := range []Config{stored, cached} {
			first, _ := open(t, config)
			update(t, first)
			second, _ := open(t, config)
			testkit.Equal(t, option+" before any download", claim(second, "AcmeBot/1.0"), "acmebot")
		}
		testkit.Equal(t, option+" downloads", p.requests.Load(), 2)
	}
}

func TestAMissingFileWarnsAndIsReadWhenItAppears(t *testing.T) {
	for option, kind := range feedKinds {
		dir := t.TempDir()
		f, log := open(t, kind.config(filepath.Join(dir, "feed")))
		update(t, f)
		testkit.Equal(t, option+" warnings", log.Count("carrying on without its bots"), 1)

		testkit.Write(t, dir, "feed", kind.text)
		testkit.Equal(t, option+" changed", update(t, f), true)
		testkit.Equal(t, option, claim(f, "AcmeBot/1.0"), "acmebot")
	}
}

func TestAFileIsReadHoweverItWasSaved(t *testing.T) {
	for option, kind := range feedKinds {
		for how, text := range testkit.AsSaved(kind.text) {
			f, _ := open(t, kind.config(testkit.Write(t, t.TempDir(), "feed", text)))
			testkit.Equal(t, option+" with "+how, claim(f, "AcmeBot/1.0"), "acmebot")
		}
	}
}

func TestAFeedComesOnlyFromWhereNobodyCanChangeItOnTheWay(t *testing.T) {
	for _, location := range []string{"bots.toml", "https://bots.example/a", "http://127.0.0.1:8080/a", "http://[::1]/a"} {
		testkit.Must(t, CheckLocation(location))
	}
	testkit.Fails(t, CheckLocation("http://me:secret@bots.example/a"), "me:xxxxx@bots.example", "plain HTTP")
	for _, location := range []string{"htps://bots.example/a", "https:///a", "ftp://localhost/a"} {
		testkit.Fails(t, CheckLocation(location), "neither a file nor a URL")
	}
}

func TestRangesMayNameAListThatTheFeedHasNotYetBrought(t *testing.T) {
	p := publish(t, entry("acmebot", "AcmeBot"))
	f, log := open(t, Config{Catalogue: p.url, NamedLists: []string{"acme-ips"}})
	testkit.Contains(t, fmt.Sprint(f.Current().Lists()), "acme-ips")
	testkit.Equal(t, "the log before the feed has loaded", log.String(), "")
	update(t, f)
	testkit.Contains(t, log.String(), "lists that the catalogue does not have", "acme-ips")
}
