package siterobots

import (
	"context"
	"net/http"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/policy/robots"
)

// maxUnnamedProblems bounds a report, since clients can invent hosts.
const maxUnnamedProblems = 10

// Problems describes the files of the site's named hosts that are not in order.
func (s *Source) Problems() []decision.RobotsStatus {
	var problems []decision.RobotsStatus
	for address, e := range *s.site.named.Load() {
		problems = e.appendProblem(problems, address)
	}
	return problems
}

// UnnamedProblems describes a few of the other hosts whose file is not in order.
func (c *Cache) UnnamedProblems(owner Owner) []decision.RobotsStatus {
	var problems []decision.RobotsStatus
	for key, e := range c.unnamed.All() {
		if current := e.current.Load(); current != nil && current.generation >= owner.Generation {
			problems = e.appendProblem(problems, key.address)
		}
		if len(problems) == maxUnnamedProblems {
			break
		}
	}
	return problems
}

func (e *entry) appendProblem(problems []decision.RobotsStatus, address Address) []decision.RobotsStatus {
	c := e.current.Load()
	if c == nil || c.problem == "" {
		return problems
	}
	return append(problems, decision.RobotsStatus{URL: address.url().String(), Bytes: len(c.body), Problem: c.problem})
}

// Check fetches a file now, as a bot's request would, and keeps nothing.
func (s *Source) Check(ctx context.Context, address Address, origin http.Handler) (decision.RobotsStatus, []byte) {
	f := fetcher{
		origin:     origin,
		isOnSite:   func(host string) bool { return s.isOnSite(address, host) },
		onRedirect: func(location) {},
	}
	body, err := f.fetch(ctx, address)
	status := decision.RobotsStatus{URL: address.url().String(), Bytes: len(body), Problem: wholeFileMistake(robots.Parse(body))}
	if err != nil {
		status.Problem = err.Error()
	}
	return status, body
}

// Join waits until an address has no fetch in progress.
func (s *Source) Join(address Address) {
	if e, _ := s.find(address); e != nil {
		e.flight.Join()
	}
}
