package audit

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/audit/accesslog"
	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/text/redact"
	"github.com/botgate/botgate/internal/traffic/report"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// maxRuleLength is how much is kept of a rule that a decision log names.
const maxRuleLength = 500

// seen is what the logs showed about themselves. It explains a finding that they cannot support.
type seen struct {
	// These are of every entry, whether or not the options chose it.
	first, last time.Time
	someHost    string

	latestCounted time.Time
	// fromAccessLog counts the requests that have an access line, and forwarded
	// those that name a client beyond the chosen address.
	fromAccessLog, forwarded int
	// masked counts the requests that are known only by a masked URL.
	masked int
	// pseudoIPv4 and hiddenUserAgents count the requests from which a CDN took the address or the User-Agent.
	pseudoIPv4, hiddenUserAgents int
	// doubted counts, by cause, the claims that could not be judged.
	doubted map[string]int
	// forwarder is the address of the last claim in doubt that it forwarded.
	forwarder netip.Addr
	// rules holds the rule of each logged decision, which is "" where none fired.
	rules map[string]bool
}

func (s *seen) noteLogged(e *accesslog.Entry) {
	if s.first.IsZero() {
		s.first = e.Time
	}
	s.last = e.Time
	if s.someHost == "" {
		s.someHost = e.Host
	}
}

func (s *seen) noteCounted(e *accesslog.Entry, r *decision.Record) {
	s.latestCounted = e.Time
	if !e.DecisionOnly {
		s.fromAccessLog++
	} else if redact.IsMasked(e.URI) {
		s.masked++
	}
	if logged := e.Decision; logged != nil && !s.rules[logged.Rule] && len(s.rules) < maxRecorded {
		s.rules[strings.Clone(logged.Rule[:min(len(logged.Rule), maxRuleLength)])] = true
	}
	if r.Bot != "" && netaddr.IsPseudoIPv4(r.ClientIP) {
		s.pseudoIPv4++
	}
	if e.UserAgent == decision.CloudFrontUserAgent {
		s.hiddenUserAgents++
	}
	if e.Doubt == decision.UntrustedForwarder {
		s.forwarded++
	}
	if r.Bot == "" || r.Doubt == "" {
		return
	}
	if s.doubted == nil {
		s.doubted = map[string]int{}
	}
	s.doubted[r.Doubt]++
	if r.Doubt == decision.UntrustedForwarder {
		s.forwarder = r.ClientIP
	}
}

// describeLogs adds what a reader must know about the logs in order not to misread the report.
func (a *audit) describeLogs(r *stats.Report, read accesslog.Result) {
	a.warnOfAddresses(r)
	a.warnOfCDNSettings(r)
	a.warnOfMaskedURLs(r)
	a.warnOfNothingChosen(r)
	if a.Layout != nil && a.Layout.BelievesForwarded() {
		warn(r, "--log-format has no $remote_addr, so the last address of the forwarded field was taken for the client. "+
			"Unless a proxy of yours wrote it, a client can forge it: add $remote_addr.")
	}
	for _, file := range read.Files {
		a.describeFile(r, file)
	}
	if read.Late > 0 {
		warn(r, "Too many logs cover the same time to merge them all, so %s read out of order. Counts are right, but a replay, "+
			"the join to a decision log and what follows a 429 may not be. For those, name fewer logs, such as one site's.",
			report.Were(read.Late, "file"))
	}
	if read.Joined > 0 {
		note(r, "%s in both an access log and the decision log. Each counts once.", report.Were(read.Joined, "request"))
	}
	a.describeUnjoined(r, read.Joined)
	if r.Requests > 0 && a.seen.fromAccessLog == 0 {
		note(r, "The decision log leaves out the people who were served, and has no sizes or times. "+
			"For those, name the access log too.")
	}
	if r.Replayed && a.seen.someHost == "" {
		note(r, "The log has no host names, so rules for one host among several were not reached. Name one with --host.")
	}
	if !r.RobotsChecked {
		note(r, "No robots.txt was checked. Give the site's with --robots.")
	}
}

// describeUnjoined tells of decisions that found no line in the access log that was read with them.
func (a *audit) describeUnjoined(r *stats.Report, joined int) {
	alone := r.Requests - a.seen.fromAccessLog
	if alone == 0 || a.seen.fromAccessLog == 0 {
		return
	}
	tell := note
	if 100*alone > joined {
		tell = warn
	}
	tell(r, "%s in the decision log with no line in the access log at that time. If the access log has "+
		"them too, they count twice. Both logs must be in the order of time, so name each file rather than "+
		"piping them in, and an access log's local times need their zone.", report.Were(alone, "request"))
}

func (a *audit) describeFile(r *stats.Report, file accesslog.Summary) {
	r.Lines += file.Lines
	r.Skipped += file.Unreadable
	for _, problem := range file.Problems {
		r.Unreadable = append(r.Unreadable, file.Name+": "+problem)
	}
	if 10*file.Unreadable > file.Lines {
		warn(r, "%s: %s of the lines could not be read, so the counts may be too low (%s). "+
			"If they are requests in another layout, describe it with --log-format.",
			file.Name, report.Percent(file.Unreadable, file.Lines), file.Problems[0])
	}
	if 2*file.UserAgents < file.Requests {
		warn(r, "%s: no User-Agent was logged for %s of the requests, so they cannot name a bot.",
			file.Name, report.Percent(file.Requests-file.UserAgents, file.Requests))
	}
	if 2*file.NoStatus > file.Requests {
		r.StatusesMissing = true
		warn(r, "%s: no status was found for %s of the requests, so their refusals cannot be seen. "+
			`Log it, and in JSON under the key "status".`, file.Name, report.Percent(file.NoStatus, file.Requests))
	}
	if file.NoDuration > 0 {
		warn(r, "%s: %s counted without a time, because the log's durations could be milliseconds or nanoseconds. "+
			"Leave duration_format out of Caddy's log settings.", file.Name, report.Were(file.NoDuration, "request"))
	}
	if file.CutOff > 0 {
		tell := note
		if 100*file.CutOff > file.Requests {
			tell = warn
		}
		tell(r, "%s: %s cut off, first at line %d. Such a request may lack its status or its User-Agent, "+
			"and then counts as served, or as a person's.", file.Name, report.Were(file.CutOff, "line"), file.FirstCutOff)
	}
	if file.Other > 0 {
		note(r, "%s: %s about something other than a request.", file.Name, report.Were(file.Other, "line"))
	}
	if file.OutOfOrder > 0 && a.Rules != nil {
		warn(r, "%s: time goes back at line %d, so budgets were replayed out of order. "+
			"If it is several logs joined together, name each as a file.", file.Name, file.OutOfOrder)
	}
}

func (a *audit) warnOfAddresses(r *stats.Report) {
	const (
		useFlag = "Name your proxy with --trusted-proxies, as a CDN's name, a range or private_ranges, " +
			"and the client is read from the log's forwarded field."
		logMore = "Set trusted_proxies in Caddy, or real_ip in nginx, so that the client's own address is logged. " +
			"Or log X-Forwarded-For, and name the proxy with --trusted-proxies."
	)
	fix := logMore
	if 2*a.seen.forwarded > r.CDNRequests+r.PrivateRequests {
		fix = useFlag
	}
	doubted := a.seen.doubted
	switch {
	case 2*r.CDNRequests > r.Requests:
		warn(r, "%s of the requests came from a CDN's addresses, so nothing can be proven about them. %s",
			report.Percent(r.CDNRequests, r.Requests), fix)
	case 2*r.PrivateRequests > r.Requests:
		warn(r, "%s of the requests came from private addresses, probably a proxy's, so nothing can be proven about them. %s",
			report.Percent(r.PrivateRequests, r.Requests), fix)
	case r.SoleNetwork() != "":
		warn(r, "Nearly all requests came from %s. If that is your proxy, the impostors below may be real bots. %s",
			r.SoleNetwork(), logMore)
	case doubted[decision.UntrustedForwarder] > 0:
		warn(r, "%s not judged, because the address that sent them, such as %s, names another as the client. "+
			"It is a proxy, or a client that pretends to be one. %s",
			report.Were(doubted[decision.UntrustedForwarder], "bot request"), a.seen.forwarder, useFlag)
	}

	for _, cause := range []struct{ doubt, text string }{
		{doubt: decision.MaskedAddress, text: "the log's addresses are masked. Audit a log without ip_mask or a like filter, " +
			"or the decision log, whose verdicts are reached before any mask"},
		{doubt: decision.HostName, text: "the log has host names in place of addresses, " +
			"and a client can choose its own name. Log the address: in Apache, %a or HostnameLookups Off"},
		{doubt: decision.NoAddress, text: "the log has no readable address for them. " +
			"Log the client's address without hashing it, or say where it stands with --log-format"},
	} {
		if n := doubted[cause.doubt]; n > 0 {
			warn(r, "%s not judged, because %s.", report.Were(n, "bot request"), cause.text)
		}
	}
}

func (a *audit) warnOfCDNSettings(r *stats.Report) {
	if n := a.seen.pseudoIPv4; n > 0 {
		warn(r, "%s not judged, because Cloudflare made up their addresses. %s.", report.Were(n, "bot request"), decision.PseudoIPv4Fix)
	}
	if n := a.seen.hiddenUserAgents; 10*n > r.Requests {
		warn(r, "For %s of the requests, %s. Audit CloudFront's own log, or %s.",
			report.Percent(n, r.Requests), decision.UserAgentHidden, decision.UserAgentHiddenFix)
	}
}

func (a *audit) warnOfMaskedURLs(r *stats.Report) {
	readsURLs := a.Robots != nil || a.Rules != nil && a.Rules.ReadsURLs() || a.Baseline != nil && a.Baseline.ReadsURLs()
	if a.seen.masked > 0 && readsURLs {
		warn(r, "%s known only by a URL that the decision log has masked. A matcher or a line of robots.txt that reads "+
			`the masked part may have answered otherwise. Name the access log too, or set "log_urls whole".`,
			report.Were(a.seen.masked, "request"))
	}
}

func (a *audit) warnOfNothingChosen(r *stats.Report) {
	const layout = "2006-01-02 15:04"
	s := &a.seen
	switch {
	case r.Requests > 0:
	case s.first.IsZero():
		warn(r, "The log is empty. If it has just been rotated, name the older files too.")
	case a.Site != "" && s.someHost == "":
		warn(r, "--site chose no request, because the log has no host names. Leave the flag out.")
	case a.Site != "" && a.Since.IsZero() && a.Until.IsZero():
		warn(r, "--site chose no request. The log has other hosts, such as %.253s.", s.someHost)
	default:
		warn(r, "The flags chose no request. The log runs from %s to %s UTC.", s.first.Format(layout), s.last.Format(layout))
	}
}

func warn(r *stats.Report, format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

func note(r *stats.Report, format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}
