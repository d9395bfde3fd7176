package bots

import (
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy/robots"
)

func TestAGroupBindsTheClientThatSendsItsName(t *testing.T) {
	for _, c := range []struct {
		group, userAgent string
		binds            bool
	}{
		{group: "omgili", userAgent: "omgili/0.5", binds: true},
		{group: "Claude-User", userAgent: "Claude-User (claude-code/2.1.83; +https://a.example/)", binds: true},
		{group: "FirecrawlAgent", userAgent: "Mozilla/5.0 (compatible; FirecrawlAgent)", binds: true},
		{group: "Devin", userAgent: browser + "; Devin/1.0; +devin.ai", binds: true},
		{group: "The Knowledge AI", userAgent: "The Knowledge AI", binds: true},
		{group: "Code", userAgent: browser + " Code/1.99.0 Electron/34.3.2"},
		{group: "Cursor", userAgent: browser + " Cursor/1.2.0 Electron/34.3.2"},
		{group: "Devin", userAgent: "Devin's iPhone/1 CFNetwork/1410"},
	} {
		file := robots.Parse([]byte("User-agent: " + c.group + "\nDisallow: /\n"))
		names := Builtin().Claim(c.userAgent).RobotsNames(c.userAgent)
		testkit.Equal(t, c.group+" binds "+c.userAgent, file.Group(names...).Check("/").Disallowed, c.binds)
	}
}

func TestAPodcastPlayerIsAFeedReaderOnlyWhereItWouldBeUnlisted(t *testing.T) {
	const players = `audiobookshelf AudioWave Bullhorn CampfireFM CarCurious Castria CoolerFM gPodder
		mygpo-feedservice Overcast Podcatcher PodQast ThePodcastApp Turtlecast Upcast`
	for name := range strings.FieldsSeq(players) {
		testkit.Equal(t, name, Builtin().Claim(name+"/3.1 (+https://player.example/)").Purpose, Feed)
		testkit.Equal(t, name+" without an address", Builtin().Claim(name+"/3 CFNetwork/1410"), nil)
	}
}
