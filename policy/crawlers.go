package policy

import (
	"slices"
	"strings"

	"github.com/botgate/botgate/verify/bots"
)

// stopsLoading reports whether it is an error, and not only a warning, for a rule
// to reach a verifiable search crawler without naming it. Either way the crawler
// is spared. But a newer catalogue must never stop a configuration from loading,
// so only the first release's crawlers count, and those that the owner adds.
func stopsLoading(crawler *bots.Bot) bool {
	isOwners := bots.Builtin().Bot(crawler.ID) == nil
	return crawler.Origin != bots.FromCatalogue && (isOwners || slices.Contains(firstCrawlers, crawler.ID))
}

// firstCrawlers could be verified in the first release. Do not add to them.
var firstCrawlers = strings.Fields(`
	applebot baiduspider baiduspider-favo baiduspider-image baiduspider-news baiduspider-render
	baiduspider-video bingbot coccocbot coccocbot-fast coccocbot-image coccocbot-shopping coccocbot-web
	duckduckbot googlebot googlebot-image googlebot-video kagibot marginalia mojeekbot petalbot qwantbot
	seznambot storebot-google yandexblogs yandexbot yandexcombot yandexfavicons yandeximages yandexmarket
	yandexmarket-2 yandexmedia yandexmobilebot yandexnews yandexontodb yandexontodbapi yandexrenderresourcesbot
	yandexsitelinks yandexspravbot yandexverticals yandexvertis yandexvideo yandexvideoparser yepbot yeti
`)
