package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/internal/traffic/report"
	"github.com/botgate/botgate/policy/robots"
)

const robotsSubject = "robots.txt"

func (d *doctor) checkRobots(ctx context.Context, urls []string) {
	checked := map[string]bool{"": true}
	for _, site := range d.Sites {
		if !checked[site.RobotsFile] {
			checked[site.RobotsFile] = true
			data, err := persist.ReadFile(site.RobotsFile)
			d.judgeRobots(site.RobotsFile, data, err)
		}
		if own, _ := ownRobots(site); own != nil {
			d.noteDisagreements(site.Publisher().Disagreements(own, site.PublishRobots))
		}
	}
	for _, site := range urls {
		data, err := downloadRobots(ctx, site)
		d.judgeRobots(site, data, err)
	}
	if slices.ContainsFunc(d.Sites, func(s *gate.Directive) bool { return s.RobotsFile == "" }) {
		d.checkOwnFetch(urls)
	}
}

// checkOwnFetch has the running server ask its sites for robots.txt. That request
// can fail where a crawler's succeeds, as behind a lock that only a CDN can open.
func (d *doctor) checkOwnFetch(urls []string) {
	if d.live == nil {
		d.note(robotsSubject, "botgate's own fetch is not checked; that needs --config or --address, and a running server")
		return
	}
	query := url.Values{}
	for _, site := range urls {
		if target, err := url.Parse(site); err == nil {
			query.Add("host", target.Host)
			query.Add("scheme", target.Scheme)
		}
	}
	fetches, err := askServer[[]RobotsFetch](d.server, http.MethodGet, RobotsRoute+"?"+query.Encode(), nil)
	if err != nil {
		d.note(robotsSubject, "botgate's own fetch is not checked: "+printable.Text(err.Error()))
	}
	if len(urls) == 0 && slices.ContainsFunc(d.Sites, func(s *gate.Directive) bool { return len(s.Hosts()) == 0 }) {
		d.note(robotsSubject, "a site block names no host, so it was asked only as localhost; name a real one, as in doctor https://example.com")
	}
	for _, fetch := range fetches {
		fetched := "botgate's own fetch of " + printable.Text(fetch.URL)
		if len(fetches) > 1 {
			fetched += ", at " + strings.Join(fetch.Listen, " ") + ","
		}
		switch {
		case fetch.Problem != "":
			d.fault(robotsSubject, strings.TrimSuffix(fetched, ",")+": "+fetch.Problem,
				"make it answer 200 with the file, or 404 for no rules; or name the file with robots_file")
		case fetch.Bytes == 0:
			d.ok(robotsSubject, fetched+" found that the site has no rules of its own")
		default:
			d.ok(robotsSubject, fetched+" got "+report.Plural(fetch.Bytes, "byte"))
		}
		d.noteDisagreements(fetch.Disagreements)
	}
}

func (d *doctor) noteDisagreements(disagreements []string) {
	for _, text := range disagreements {
		d.note("robots.txt and the rules", sentence(text))
	}
}

func (d *doctor) judgeRobots(source string, data []byte, err error) {
	if err != nil {
		d.fault(robotsSubject, source+": "+err.Error(),
			"make it answer 200, or 404 for no rules; Google stops crawling a site whose robots.txt fails")
		return
	}
	mistakes := describeMistakes(robots.Parse(data), d.verifier.Catalogue())
	for _, mistake := range mistakes {
		d.note(robotsSubject, source+": "+mistake)
	}
	if mistakes == nil {
		d.ok(robotsSubject, fmt.Sprintf("%s: %s, and no likely mistake", source, report.Plural(len(data), "byte")))
	}
}

func downloadRobots(ctx context.Context, site string) ([]byte, error) {
	target, err := url.Parse(site)
	if err != nil || target.Host == "" {
		return nil, errors.New("not a URL such as https://example.com")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.Scheme+"://"+target.Host+"/robots.txt", nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Timeout: 10 * time.Second}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch status := response.StatusCode; status {
	case http.StatusOK:
		return io.ReadAll(io.LimitReader(response.Body, robots.MaxSize+1))
	case http.StatusNotFound, http.StatusGone:
		return nil, nil
	default:
		return nil, fmt.Errorf("it answered %d", status)
	}
}
