package gate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/maypok86/otter/v2"

	"github.com/botgate/botgate/internal/robots/publish"
	"github.com/botgate/botgate/internal/robots/siterobots"
	"github.com/botgate/botgate/internal/text/printable"
)

// This file serves a site's robots.txt with its rules added.

// mergeKey names one file as one publisher merges it.
type mergeKey struct {
	publisher *publish.Publisher
	file      [sha256.Size]byte
}

// merged is a published robots.txt. A nil body means that the site's own answer must stand.
type merged struct {
	body []byte
	etag string
}

// newMergeCache holds recent merges, since anyone may ask for robots.txt and a merge is slow.
func newMergeCache() *otter.Cache[mergeKey, merged] {
	const cacheBytes, entryBytes = 16 << 20, 256
	return otter.Must(&otter.Options[mergeKey, merged]{
		MaximumWeight: cacheBytes,
		Weigher:       func(_ mergeKey, m merged) uint32 { return uint32(entryBytes + len(m.body)) },
	})
}

// Publisher returns what writes the site's rules as robots.txt, whether or not it publishes them.
func (d *Directive) Publisher() *publish.Publisher {
	return d.gate.current.Load().directives[d.index].publisher()
}

// Publishes reports whether the site serves its rules in robots.txt.
func (d *Directive) Publishes() bool { return d.PublishRobots && !d.Observe && !d.isPartial }

func (d *Directive) publishesAt(in *Input) bool {
	return d.Publishes() && in.isRead() && strings.TrimSuffix(in.URI, "?") == siterobots.Path
}

// publishRobots answers a request for robots.txt, or returns nil to leave that to the site.
func (v *Visit) publishRobots(ctx context.Context, d *Directive, origin siterobots.Origin) *Response {
	g := v.gate
	if v.in.Relay == RelaysRefusals {
		if g.warnings.due("publish", v.in.Time) {
			g.log.Warn("publish_robots does nothing, because this proxy takes every 200 for a pass; have it route /robots.txt to the gate")
		}
		return nil
	}
	own := v.ownRobots(ctx, d, origin)
	if _, ok := own.Body(); !ok {
		return nil
	}
	if own.MayBeOnlyForUs() {
		if g.warnings.due("varies", v.in.Time) {
			g.log.Warn("publish_robots: leaving robots.txt to the site, because it depends on the User-Agent "+
				"and closes the site to botgate's; give the file for crawlers in robots_file", "host", printable.Text(v.in.Host))
		}
		return nil
	}
	// Not every app says that its file varies. To a file that shuts a crawler out
	// there is nothing to add, so the site can as well answer that crawler itself.
	if d.robotsFile == nil && v.client.ClaimsSearch() && own.ShutsOut(v.client.Bot.RobotsNames(v.in.UserAgent)) {
		return nil
	}
	file := g.merge(v.snapshot.directives[d.index].publisher(), own, &v.in)
	if file.body == nil {
		return nil
	}

	header := http.Header{"Etag": {file.etag}, "Cache-Control": {"max-age=600"}}
	if strings.Contains(v.in.Header.Get("If-None-Match"), file.etag) {
		return &Response{Status: http.StatusNotModified, Header: header}
	}
	header.Set("Content-Type", "text/plain; charset=utf-8")
	header.Set("Content-Length", strconv.Itoa(len(file.body)))
	return &Response{Status: http.StatusOK, Header: header, Body: file.body}
}

// ownRobots returns the site's own file, or nil if that is not known.
func (v *Visit) ownRobots(ctx context.Context, d *Directive, origin siterobots.Origin) *siterobots.Copy {
	if d.robotsFile != nil {
		return d.robotsFile.Copy()
	}
	if !v.gate.config.FetchRobots {
		return nil
	}
	// The rules are checked against this copy, which must not be older than the one that the crawler reads.
	latest := d.robots.Latest(ctx, v.in.Time, v.robotsAddress(), origin)
	if public := v.publicRobotsAddress(); public != v.robotsAddress() {
		return d.robots.Latest(ctx, v.in.Time, public, origin)
	}
	return latest
}

func (g *Gate) merge(publisher *publish.Publisher, own *siterobots.Copy, in *Input) merged {
	key := mergeKey{publisher: publisher, file: own.Sum()}
	file, _ := g.merges.ComputeIfAbsent(key, func() (merged, bool) {
		body, _ := own.Body()
		published := publisher.Publish(body)
		if published.Untouched != "" && g.warnings.due("untouched", in.Time) {
			g.log.Warn("publish_robots: serving the site's robots.txt untouched: "+published.Untouched, "host", printable.Text(in.Host))
		}
		sum := sha256.Sum256(published.Body)
		return merged{body: published.Body, etag: fmt.Sprintf(`"%x"`, sum[:12])}, false
	})
	return file
}
