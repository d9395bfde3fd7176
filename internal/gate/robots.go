package gate

import (
	"context"
	"net"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/robots/publish"
	"github.com/botgate/botgate/internal/robots/siterobots"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/policy/robots"
)

// RobotsAnswer is what a robots.txt says about a visit.
type RobotsAnswer struct {
	// Known is false if no robots.txt was checked.
	Known bool
	Group *robots.Group
	robots.Result
	// Preference is the line that declines what the bot is for, if any does.
	Preference publish.Preference
}

// Robots returns what the site's robots.txt says about the visit.
func (v *Visit) Robots() RobotsAnswer { return v.robots }

// CheckRobots looks the visit up in a robots.txt.
func (v *Visit) CheckRobots(file *robots.File) {
	names := v.client.Bot.RobotsNames(v.in.UserAgent)
	v.robots.Known = true
	v.robots.Group = file.Group(names...)
	v.robots.Result = v.robots.Group.Check(v.in.URI)
	v.robots.Preference = publish.Declined(file, v.client.Bot, names, v.in.URI)
}

// consultRobots gives the visit the answer of the site's robots.txt. That is
// fetched for bots, and for people only where their request depends on it.
// Without a file the visit keeps the answer that it has, such as a replayed log's.
func (v *Visit) consultRobots(ctx context.Context, d *Directive, path string, origin siterobots.Origin) {
	if path == siterobots.Path {
		v.fetchRobots(ctx, d, origin) // whoever asks for it may follow its redirect
	} else if strings.HasSuffix(path, "robots.txt") && v.mayFollowNewRedirect(d) {
		d.robots.Latest(ctx, v.in.Time, v.robotsAddress(), origin)
	}
	if v.client.Bot == nil && !d.robotsBindPeople {
		return
	}
	var found *siterobots.Copy
	if d.robotsFile != nil {
		found = d.robotsFile.Copy()
	} else {
		found = v.hostsRobots(ctx, d, origin)
	}
	if found != nil && found.Rules != nil {
		v.CheckRobots(found.Rules)
	}
}

// hostsRobots returns the file of the host that the client asked for, or nil.
func (v *Visit) hostsRobots(ctx context.Context, d *Directive, origin siterobots.Origin) *siterobots.Copy {
	found := v.fetchRobots(ctx, d, origin)
	if address := v.publicRobotsAddress(); address.ForwardedHost != "" && v.gate.config.FetchRobots {
		found = d.robots.Load(ctx, v.in.Time, address, origin)
	}
	if found == nil && !v.client.MayBeSearch() { // a search crawler is never refused on a guess
		return d.robots.Universal()
	}
	return found
}

// mayFollowNewRedirect reports whether /robots.txt may have begun to redirect to
// this other robots.txt since we last looked.
func (v *Visit) mayFollowNewRedirect(d *Directive) bool {
	return v.gate.config.FetchRobots && !d.robots.IsRedirectTarget(v.in.Host, v.in.URI)
}

// learnsOfRedirect fetches robots.txt for a person who is about to be refused,
// and reports whether it turns out to redirect to the URL that they asked for.
func (v *Visit) learnsOfRedirect(ctx context.Context, d *Directive, origin siterobots.Origin, facts *policy.Facts) bool {
	if v.client.Bot != nil || v.robots.Known || d.robotsFile != nil {
		return false
	}
	v.fetchRobots(ctx, d, origin)
	facts.RobotsRedirect = d.robots.IsRedirectTarget(v.in.Host, v.in.URI)
	return facts.RobotsRedirect
}

func (v *Visit) fetchRobots(ctx context.Context, d *Directive, origin siterobots.Origin) *siterobots.Copy {
	if !v.gate.config.FetchRobots {
		return nil
	}
	return d.robots.Load(ctx, v.in.Time, v.robotsAddress(), origin)
}

func (v *Visit) robotsAddress() siterobots.Address {
	return siterobots.Address{HTTPS: v.in.HTTPS, Host: netaddr.CanonicalHost(v.in.Host)}
}

// publicRobotsAddress is robotsAddress with all that the site could learn of its own name from the request.
func (v *Visit) publicRobotsAddress() siterobots.Address {
	address := v.robotsAddress()
	_, address.Port, _ = net.SplitHostPort(v.in.Host)
	if moved := v.in.ForwardedHost; !strings.EqualFold(moved, v.in.Host) && httpguts.ValidHostHeader(moved) {
		address.ForwardedHost = strings.ToLower(moved)
	}
	return address
}
