package verify

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/botgate/botgate/internal/cidr"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/verify/internal/rdns"
)

// OldBefore returns the time before which a request is too old to be disproven:
// its address may since have changed hands.
func (v *Verifier) OldBefore() time.Time { return v.config.Now().Add(-30 * 24 * time.Hour) }

func verified(proof Proof, evidence string) Identity {
	return Identity{Verdict: Verified, Proof: proof, Evidence: evidence}
}

func unverified(reason Reason, evidence string) Identity {
	return Identity{Verdict: Unverified, Reason: reason, Evidence: evidence}
}

// judgeAddress tries the cheap proof, which is all that most crawlers need.
func (v *Verifier) judgeAddress(ctx context.Context, r *Request, bot *bots.Bot) Identity {
	r.Addr = r.Addr.Unmap().WithZone("")
	now := v.config.Now()
	own := v.search(r.Addr, now, bot.Lists, nil)
	if !own.found {
		own.prefix, own.found = v.prefixes[bot].Find(r.Addr)
	}
	if own.found {
		return verified(ByRange, own.prefix)
	}
	return v.judgeMiss(ctx, r, bot, now, own)
}

// judgeMiss tries the dear proofs for an address that the bot's own lists lack,
// and calls a client spoofed only when nothing is left that could excuse it.
func (v *Verifier) judgeMiss(ctx context.Context, r *Request, bot *bots.Bot, now time.Time, own finding) Identity {
	addr := r.Addr
	if !v.canJudge(bot) {
		if hint := v.search(addr, now, bot.Inconclusive.Lists, v.inconclusive[bot]); hint.found {
			return unverified(NoMatch, hint.prefix)
		}
		return unverified(NoMethod, "")
	}

	cdn := v.search(addr, now, v.cdns, nil)
	if cdn.found || cidr.Local(addr) || r.IsProxy != nil && r.IsProxy(addr) {
		return unverified(ProxyAddress, cdn.prefix)
	}
	if v.lists.Recheck(ctx, slices.Concat(bot.Lists, bot.Inconclusive.Lists)) {
		if own = v.search(addr, now, bot.Lists, nil); own.found {
			return verified(ByRange, own.prefix)
		}
	}
	hint := v.search(addr, now, bot.Inconclusive.Lists, v.inconclusive[bot])

	named := v.judgeName(ctx, addr, now, bot)
	switch {
	case named.Verdict == Verified:
		return named
	case hint.found:
		return unverified(NoMatch, hint.prefix)
	case named.Reason == NoMatch:
		return named
	case own.unsure || cdn.unsure || hint.unsure && bot.MismatchIsFake:
		return unverified(ListUnavailable, "")
	case named.Reason == DNSError:
		return named
	case !bot.MismatchIsFake:
		return unverified(NoMatch, named.Evidence)
	case r.Time.Before(v.OldBefore()):
		return unverified(OldLog, "")
	}
	return named
}

// canJudge reports whether any of the bot's address methods is switched on.
func (v *Verifier) canJudge(bot *bots.Bot) bool {
	return len(bot.Prefixes) > 0 || len(bot.Hosts) > 0 && v.resolver != nil ||
		slices.ContainsFunc(bot.Lists, func(id string) bool { return v.lists.Lists[id] != nil })
}

// judgeName gives the verdict of reverse DNS alone: Spoofed if it has nothing
// to say for the client.
func (v *Verifier) judgeName(ctx context.Context, addr netip.Addr, now time.Time, bot *bots.Bot) Identity {
	masks := bot.Hosts
	if bot.MismatchIsFake { // otherwise an inconclusive name changes nothing
		masks = slices.Concat(masks, bot.Inconclusive.Hosts)
	}
	if v.resolver == nil || len(masks) == 0 {
		return Identity{Verdict: Spoofed}
	}
	ctx, cancel := context.WithTimeout(ctx, v.config.DNSTimeout)
	defer cancel()

	query := rdns.Query{Addr: addr, Masks: bot.Hosts, Now: now, Timeout: v.config.DNSTimeout}
	host, outcome, err := v.resolver.Confirm(ctx, query)
	if outcome == rdns.Confirmed {
		return verified(ByDNS, host)
	}
	if err == nil && len(masks) > len(bot.Hosts) {
		query.Masks = masks
		host, outcome, err = v.resolver.Confirm(ctx, query)
	}
	switch {
	case err != nil:
		return unverified(DNSError, "")
	case outcome == rdns.Confirmed, outcome == rdns.Unconfirmed && bot.ForwardOptional:
		return unverified(NoMatch, host)
	}
	return Identity{Verdict: Spoofed, Evidence: host}
}

// DNSCounts returns how many look-ups have been made, by result: answer, none,
// error or busy. It is nil if DNS is off.
func (v *Verifier) DNSCounts() map[string]uint64 {
	if v.resolver == nil {
		return nil
	}
	return v.resolver.Counts()
}

// CheckDNS reports whether the resolvers give a definite answer about addr.
func (v *Verifier) CheckDNS(ctx context.Context, addr netip.Addr) error {
	if v.resolver == nil {
		return nil
	}
	_, _, err := v.resolver.Confirm(ctx, rdns.Query{Addr: addr, Now: v.config.Now(), Timeout: v.config.DNSTimeout})
	return err
}
