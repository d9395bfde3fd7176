package challenge

import (
	"regexp"
	"strings"
)

var (
	// feedWord finds the likes of /feed, /rss.php, /repo.atom, ?feed=rss2 and ?action=feedrecentchanges.
	feedWord = regexp.MustCompile(`(?i)[/.?&=_-](feeds?|rss2?|atom)($|[/.?&=_-])|[?&]feedformat=|=feed[a-z]+|/index\.xml`)
	sitemap  = regexp.MustCompile(`(?i)sitemap[^/]*\.(xml|txt)(\.gz)?$`)
	// icon includes the manifest that lists a site's icons, which browsers fetch without cookies.
	icon = regexp.MustCompile(`(?i)(\.ico|\.webmanifest|/manifest\.json|/(favicon|apple-touch-icon|android-chrome-)[^/]*\.(png|svg))$`)
	git  = regexp.MustCompile(`/info/refs$|/HEAD$|\.git/info/lfs/|` +
		`/objects/(info/(packs|(http-)?alternates)|[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx))$`)
)

// IsForPrograms reports whether a URI is one that programs fetch, which cannot
// meet a challenge: a feed, a sitemap, an icon, /.well-known/ or one of git's.
// It is generous, because such requests still have a bound.
func IsForPrograms(uri string) bool {
	const longest = 1024
	if len(uri) > longest {
		return false
	}
	path, _ := splitQuery(uri)
	return strings.HasPrefix(path, "/.well-known/") ||
		feedWord.MatchString(uri) || sitemap.MatchString(path) || icon.MatchString(path) || git.MatchString(path)
}
