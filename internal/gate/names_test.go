package gate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/botgate/botgate/verify/bots"
)

func TestRememberedNamesAreTheBotsOwn(t *testing.T) {
	google := bots.Builtin().Bot("googlebot")
	userAgents := []string{"Googlebot/2.1", "Googlebot-Mobile/2.1", "Googlebot/2.1 " + strings.Repeat("x", 600)}
	for i := range 1000 { // more than there are slots
		userAgents = append(userAgents, fmt.Sprintf("Tea%dBot/1", i))
	}
	var recent recentNames
	for _, userAgent := range slices.Repeat(userAgents, 2) {
		for _, bot := range []*bots.Bot{google, bots.Unlisted, bots.Unlisted, nil, google} {
			got, want := recent.of(bot, userAgent), bot.RobotsNames(userAgent)
			if !slices.Equal(got, want) {
				t.Fatalf("%.40q: got %q, want %q", userAgent, got, want)
			}
		}
	}
}
