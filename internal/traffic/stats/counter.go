package stats

import (
	"cmp"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/text/redact"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// Directory knows bots and their addresses. A *verify.Verifier is one.
type Directory interface {
	Catalogue() *bots.Catalogue
	// ListOf returns the list that holds an address, or "".
	ListOf(addr netip.Addr) (id string, isCDN bool)
}

// Config says how to count.
type Config struct {
	Directory Directory
	Limits    Limits
	// Replayed means that a record's action is what some rules would have done,
	// and its Response what really happened without them.
	Replayed bool
}

// Counter counts records into a Tally. Beside the tally it keeps what must be
// remembered between requests, in less than 2 MiB.
type Counter struct {
	Config
	tally *Tally

	// places remembers recent addresses, each in the slot of its hash.
	places [1 << 11]place
	// refusedSince holds the pages that are being kept from a search crawler, by hash.
	refusedSince map[uint64]int64
	// paces holds the recent requests of each bot on each host, by hash.
	paces   map[uint64]pace
	scratch []byte
	// minute is that of the latest record, in Unix time.
	minute int64
}

// NewCounter returns a counter with an empty tally.
func NewCounter(config Config) *Counter {
	return &Counter{
		Config:       config,
		tally:        new(Tally),
		refusedSince: map[uint64]int64{},
		paces:        map[uint64]pace{},
	}
}

// Take returns what has been counted, and starts a new tally. now is the time
// up to which the counter has seen every request.
func (c *Counter) Take(now time.Time) *Tally {
	c.finishBackoffs(now.Unix())
	clear(c.places[:]) // Lists change.
	taken := c.tally
	c.tally = new(Tally)
	return taken
}

// request is a record with what several tables need to know about it.
type request struct {
	*decision.Record
	host        string
	path, query string
	verdict     verify.Verdict
	// reason is set if the verdict is unverified.
	reason string
	search searchProof
	outcome
	cost cost
}

// outcome is a refusal by the gate or by the site behind it. The zero outcome is none.
type outcome struct {
	action decision.Action
	status int
	rule   string
	// observed means that the refusal was only logged.
	observed bool
}

// Add counts a request.
func (c *Counter) Add(record *decision.Record) {
	var r request
	c.read(record, &r)
	c.tally.Cover(r.Time)
	if minute := r.Time.Unix() / 60; minute > c.minute {
		c.finishBackoffs(r.Time.Unix())
		if minute/(24*60) != c.minute/(24*60) {
			c.forgetOldRefusals(r.Time)
		}
		c.minute = minute
	}

	where := c.placeOf(r.ClientIP)
	c.countTotals(&r, where)
	if r.Bot == "" {
		c.countAnonymous(&r, where)
	} else {
		c.countBot(&r)
	}
}

func (c *Counter) read(record *decision.Record, r *request) {
	r.Record = record
	r.outcome = c.outcomeOf(record)
	r.host = netaddr.CanonicalHost(record.Host[:min(len(record.Host), netaddr.MaxHostLength)])
	r.path, r.query, _ = strings.Cut(record.URI, "?")
	r.cost = cost{Bytes: record.Response.Bytes, Seconds: record.Response.Duration.Seconds()}
	r.verdict, r.reason = verdictOf(record)
	r.search = searchProofOf(record)
}

// verdictOf returns a record's verdict, and the reason if that is unverified.
// Nobody is called an impostor for an address that may not be theirs.
func verdictOf(r *decision.Record) (verify.Verdict, string) {
	if r.Bot == "" {
		return verify.None, ""
	}
	verdict, _ := verify.ParseVerdict(r.Verdict)
	switch {
	case verdict == verify.Verified || verdict == verify.Signed:
		return verdict, ""
	case r.Doubt != "" && r.Reason == string(verify.NoMatch):
		return verify.Unverified, r.Doubt
	case verdict != verify.Spoofed:
		return verify.Unverified, clip(cmp.Or(r.Reason, r.Doubt))
	case r.Doubt != "":
		return verify.Unverified, r.Doubt
	}
	return verify.Spoofed, ""
}

func searchProofOf(r *decision.Record) searchProof {
	switch {
	case r.VerifiedSearch():
		return verifiedSearch
	case r.MayBeSearch():
		return searchInDoubt
	}
	return notSearch
}

func (c *Counter) outcomeOf(r *decision.Record) outcome {
	observed := !r.Enforced && !c.Replayed
	siteAction := actionOf(r.Response.Status)
	switch {
	case siteAction != "" && !c.Replayed && (observed || !r.Refuses()):
		return outcome{action: siteAction, status: r.Response.Status}
	case r.Refuses():
		return outcome{action: r.Action, status: r.Status, rule: r.Rule, observed: observed}
	}
	return outcome{}
}

// actionOf reads a refusal from a status. It returns "" for any other status.
func actionOf(status int) decision.Action {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return decision.Deny
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return decision.Throttle
	}
	return ""
}

// shownURI returns the request's URL as it may be kept.
func (r *request) shownURI() string { return keep(r.ShownURI()) }

// shownPath returns the request's path as it may be shown.
func (r *request) shownPath() string {
	if r.MayHoldSecrets() {
		return clip(redact.URI(r.path))
	}
	return clip(r.path)
}

// place is whose address a request came from.
type place struct {
	addr netip.Addr
	hash uint64
	// list is the crawler's or CDN's list that holds the address, or "".
	list             string
	isCDN, isPrivate bool
}

func (c *Counter) placeOf(addr netip.Addr) *place {
	bytes := addr.As16()
	hash := xxhash.Sum64(bytes[:])
	p := &c.places[hash%uint64(len(c.places))]
	if p.addr != addr {
		*p = place{addr: addr, hash: hash}
		if addr.IsValid() {
			p.list, p.isCDN = c.Directory.ListOf(addr)
			p.isPrivate = p.list == "" && netaddr.IsLocal(addr)
		}
	}
	return p
}
