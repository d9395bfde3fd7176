package publish

import (
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify/bots"
)

const training bots.Purpose = "ai_training"

// Enforcement says whether enforce_preferences may refuse a bot for a preference.
type Enforcement uint8

const (
	// Never is for search crawlers, which fetch once for several uses, and for no preference.
	Never Enforcement = iota
	// Always is for bots whose whole purpose is the declined use.
	Always
	// IfNamed is for agents, which act for a person: the rule must say ai_agent.
	IfNamed
)

// Preference is the line of a robots.txt that declines what a bot would do with
// a page. The zero Preference declines nothing.
type Preference struct {
	Text        string
	Line        int32
	Enforcement Enforcement
}

// usesOf returns the uses that a purpose depends on. A gate sees a fetch and not
// a use, so it can go only by what a bot is for.
func usesOf(purpose bots.Purpose) (robots.Use, Enforcement) {
	switch purpose {
	case training:
		return robots.UseTraining, Always
	case "ai_search":
		return robots.UseAIInput | robots.UseAIRetrieval, Always
	case "ai_assistant": // whether ai-use covers a URL that a person pasted is disputed
		return robots.UseAIInput, Always
	case "ai_agent":
		return robots.UseAIInput, IfNamed
	case bots.Search:
		return robots.UseSearch, Never
	}
	return 0, Never
}

// Declined returns the preference that declines a bot's purpose at a path and
// query. The file and the bot may be nil.
func Declined(file *robots.File, bot *bots.Bot, tokens []string, target string) Preference {
	if bot == nil {
		return Preference{}
	}
	uses, enforcement := usesOf(bot.Purpose)
	result := file.Preference(uses, target, tokens...)
	if !result.Disallowed {
		return Preference{}
	}
	return Preference{Line: int32(result.Line), Text: result.Text, Enforcement: enforcement}
}

// EnforcementFor says whether a bot may be refused for a preference that a log has recorded.
func EnforcementFor(bot *bots.Bot) Enforcement {
	_, enforcement := usesOf(bot.Purpose)
	return enforcement
}
