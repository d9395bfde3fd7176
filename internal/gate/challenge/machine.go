package challenge

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	feedNames    = []string{"feed", "rss", "rss2", "atom", "feed.xml", "rss.xml", "atom.xml", "index.xml", "feed.json"}
	iconPrefixes = []string{"favicon", "apple-touch-icon", "android-chrome-"}

	// gitObject matches what follows "/objects/" in git's dumb protocol.
	gitObject = regexp.MustCompile(
		`^(info/(packs|(http-)?alternates)|[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx))$`)
)

// NeedsMatcher reports whether a URI is for programs that cannot meet a challenge: a feed, a sitemap,
// an icon, /.well-known/ or one of git's endpoints. Only a rule with a matcher should challenge it.
// A query ends this, except git's own, because a front controller would serve any page through it.
func NeedsMatcher(uri string) bool {
	rawPath, query := splitQuery(uri)
	p, err := url.PathUnescape(rawPath)
	return err == nil && isForPrograms(p, query) && !mayLeadElsewhere(p)
}

func isForPrograms(p, query string) bool {
	if query == "?service=git-upload-pack" || query == "?service=git-receive-pack" {
		return strings.HasSuffix(p, "/info/refs")
	}
	if query != "" {
		return false
	}
	return strings.HasPrefix(p, "/.well-known/") || isGit(p) || isProgramsFile(path.Base(p))
}

func isProgramsFile(name string) bool {
	if len(name) > len("feed") && !strings.Contains(name, ".") { // as most pages' names are
		return false
	}
	name = strings.ToLower(name)
	return isFeed(name) || isSitemap(name) || isIcon(name)
}

// mayLeadElsewhere reports whether some server would read a decoded path as another one.
func mayLeadElsewhere(p string) bool {
	return strings.Contains(p, "/..") || strings.ContainsAny(p, ";\\?#%\x00")
}

func isFeed(name string) bool {
	extension := path.Ext(name)
	return extension == ".rss" || extension == ".atom" || slices.Contains(feedNames, name)
}

func isSitemap(name string) bool {
	extension := path.Ext(strings.TrimSuffix(name, ".gz"))
	return (extension == ".xml" || extension == ".txt") && strings.Contains(name, "sitemap")
}

// isIcon includes the manifest that lists a site's icons, which browsers fetch without cookies.
func isIcon(name string) bool {
	switch path.Ext(name) {
	case ".ico", ".webmanifest":
		return true
	case ".png", ".svg":
		return slices.ContainsFunc(iconPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	return name == "manifest.json"
}

func isGit(p string) bool {
	if strings.HasSuffix(p, "/info/refs") || strings.HasSuffix(p, "/HEAD") || strings.Contains(p, ".git/info/lfs/") {
		return true
	}
	_, object, ok := strings.Cut(p, "/objects/")
	return ok && gitObject.MatchString(object)
}
