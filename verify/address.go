package verify

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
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

// judgeAddress gives the verdict on a claim by the client's address. Most real
// crawlers are in their own lists, so that check comes first and never waits.
func (v *Verifier) judgeAddress(ctx context.Context, r *Request, bot *bots.Bot) Identity {
	r.Addr = netaddr.Client(r.Addr)
	now := v.config.Now()
	addresses := v.addresses[bot]
	if own := addresses.own.find(r.Addr, now); own.found {
		return Identity{Bot: bot, Verdict: Verified, Proof: ByRange, Evidence: own.prefix}
	}
	id := v.judgeMiss(ctx, r, bot, now)
	id.Bot = bot
	return id
}

// judgeMiss handles an address that is not in the bot's own lists. It may wait
// for a newer list and for DNS. The verdict is Spoofed only if nothing else
// could explain the miss.
func (v *Verifier) judgeMiss(ctx context.Context, r *Request, bot *bots.Bot, now time.Time) Identity {
	addr := r.Addr
	addresses := v.addresses[bot]
	hasMethod := len(addresses.own.lists)+len(bot.Prefixes) > 0 || len(bot.Hosts) > 0 && v.resolver != nil
	if !hasMethod {
		if shared := addresses.inconclusive.find(addr, now); shared.found {
			return unverified(NoMatch, shared.prefix)
		}
		return unverified(NoMethod, "")
	}

	proxy := v.proxies.find(addr, now)
	if proxy.found || netaddr.IsLocal(addr) || r.IsProxy != nil && r.IsProxy(addr) {
		return unverified(ProxyAddress, proxy.prefix)
	}
	v.lists.Recheck(ctx, slices.Concat(bot.Lists, bot.Inconclusive.Lists))
	own := addresses.own.find(addr, now)
	if own.found {
		return verified(ByRange, own.prefix)
	}
	shared := addresses.inconclusive.find(addr, now)
	lacksList := own.unsure || proxy.unsure || len(v.missingCDNs) > 0 || shared.unsure && bot.MismatchIsFake
	lacksDNS := v.resolver == nil && len(bot.Hosts) > 0 && !bot.ListIsComplete

	byName := v.judgeName(ctx, addr, now, bot)
	switch {
	case byName.Verdict == Verified:
		return byName
	case shared.found:
		return unverified(NoMatch, shared.prefix)
	case byName.Reason == NoMatch:
		return byName
	case lacksList:
		return unverified(ListUnavailable, "")
	case byName.Reason == DNSError:
		return byName
	case !bot.MismatchIsFake || lacksDNS:
		return unverified(NoMatch, byName.Evidence)
	case r.Time.Before(v.OldBefore()):
		return unverified(OldLog, "")
	}
	return byName
}

// judgeName gives the verdict of reverse DNS alone. It is Spoofed if DNS is off,
// or if the address has no name that speaks for the client.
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
