package verify

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/verify/internal/ranges"
	"github.com/botgate/botgate/verify/internal/rdns"
	"github.com/botgate/botgate/webbotauth"
)

// Verifier identifies requests. It is safe for concurrent use.
type Verifier struct {
	config     Config
	generation persist.Generation

	// locations gives the URL or file of each list in the catalogue, or "".
	locations map[string]string
	// lists holds the lists that are switched on.
	lists     *ranges.Updater
	addresses map[*bots.Bot]botAddresses
	// crawlerLists hold only bots' addresses, and proxies only those of CDNs and other proxies.
	crawlerLists []namedList
	proxies      addressGroup
	// networks are the owner's, by name.
	networks map[string]*addressGroup

	// KnowProxies adds to proxySources, by list id, or to missingCDNs for a CDN without a source.
	proxySources map[string]ranges.Source
	missingCDNs  []bots.List
	trustedCDNs  []string

	resolver   *rdns.Resolver // nil if DNS is off
	keys       *keyring
	signatures webbotauth.Verifier
}

// New reads the files that config names. It does not use the network.
func New(config Config) (*Verifier, error) {
	config.Catalogue = cmp.Or(config.Catalogue, bots.Builtin())
	config.DNSTimeout = cmp.Or(config.DNSTimeout, time.Second)
	config.Refresh = cmp.Or(config.Refresh, DefaultRefresh)
	config.Cache = cmp.Or(config.Cache, new(Cache))
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if config.Now == nil {
		config.Now = time.Now
	}

	locations, err := config.listLocations()
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(config.checkLocations(locations), config.checkNetworks()); err != nil {
		return nil, err
	}
	generation := persist.NextGeneration()
	keys, err := newKeyring(config, generation)
	if err != nil {
		return nil, err
	}
	v := &Verifier{
		config:       config,
		generation:   generation,
		locations:    locations,
		proxySources: map[string]ranges.Source{},
		keys:         keys,
		signatures: webbotauth.Verifier{
			Keys:          keys,
			MaxLifetime:   config.Signatures.MaxLifetime,
			AllowTestKeys: config.Signatures.AllowTestKeys,
		},
	}
	if !config.Offline || len(config.Resolvers) > 0 {
		v.resolver = config.Cache.resolvers.Get(generation, strings.Join(config.Resolvers, " "), func() *rdns.Resolver {
			return rdns.New(config.Resolvers)
		})
	}
	v.openLists()
	return v, nil
}

// WithCatalogue returns a Verifier like v, for another catalogue. The two share
// lists, DNS answers and keys, and what KnowSigner and KnowProxies have added.
// From then on, call Update on the new one only. It fails only for a fault in RangesDir.
func (v *Verifier) WithCatalogue(catalogue *bots.Catalogue) (*Verifier, error) {
	config := v.config
	config.Catalogue = catalogue
	locations, err := config.listLocations()
	if err != nil {
		return nil, err
	}
	keys := *v.keys
	keys.catalogue = catalogue
	keys.named = maps.Clone(keys.named)

	next := &Verifier{
		config:       config,
		generation:   v.generation,
		locations:    locations,
		proxySources: maps.Clone(v.proxySources),
		missingCDNs:  slices.Clone(v.missingCDNs),
		trustedCDNs:  slices.Clone(v.trustedCDNs),
		resolver:     v.resolver,
		keys:         &keys,
		signatures:   v.signatures,
	}
	next.signatures.Keys = next.keys
	next.openLists()
	return next, nil
}

// Catalogue returns the catalogue in use.
func (v *Verifier) Catalogue() *bots.Catalogue { return v.config.Catalogue }

// Update starts the downloads that are due, and rereads the files that have
// changed. Call it once before serving, then about every second. Downloads end with ctx.
//
// The lists of search crawlers and CDNs start at once. Of the others, each call
// starts one, and a request that needs one starts it too.
func (v *Verifier) Update(ctx context.Context) {
	v.config.Cache.dropBefore(v.generation)
	v.lists.Update(ctx)
	v.keys.update(v.config.Log, v.config.Now())
}

// Wait waits for the downloads in progress. While the context of Update lasts,
// it first starts those that Update has left for later.
func (v *Verifier) Wait() { v.lists.Wait() }

// Identify says who a request is from. It may wait, for a bounded time, for a
// list, DNS or keys. A failure of ours never gives the verdict Spoofed.
func (v *Verifier) Identify(ctx context.Context, r Request) Identity {
	claim := v.config.Catalogue.Claim(r.UserAgent)
	if claim == nil && r.Message == nil {
		return Identity{}
	}
	if r.Time.IsZero() {
		r.Time = v.config.Now()
	}
	if r.Message == nil {
		return v.judgeAddress(ctx, &r, claim)
	}
	return v.judgeSigned(ctx, &r, claim)
}

func (v *Verifier) judgeSigned(ctx context.Context, r *Request, claim *bots.Bot) Identity {
	return v.judge(ctx, *r, claim, v.checkSignatures(ctx, *r, claim))
}

// WrongBody identifies a request anew once its body has failed Identity.Digest.
func (v *Verifier) WrongBody(ctx context.Context, r Request) Identity {
	failed := signature{
		Result: webbotauth.Result{Reason: webbotauth.BadSignature, Err: webbotauth.ErrDigest},
		status: SignatureInvalid,
	}
	return v.judge(ctx, r, v.config.Catalogue.Claim(r.UserAgent), failed)
}

// judge weighs the User-Agent's claim and the signature together.
func (v *Verifier) judge(ctx context.Context, r Request, claim *bots.Bot, s signature) Identity {
	if claim == nil && s.status == "" {
		return Identity{}
	}
	signerBot := v.config.Catalogue.BySigner(s.Signer)
	bot := claim
	if claim == nil || claim.IsUnlisted() {
		bot = cmp.Or(signerBot, claim, bots.Unlisted)
	}

	var id Identity
	valid := s.status == SignatureValid
	switch {
	case valid && bot == signerBot:
		id = Identity{Verdict: Verified, Proof: BySignature, Evidence: s.KeyID}
	case valid && bot.IsUnlisted():
		id = Identity{Verdict: Signed, Evidence: s.KeyID}
	case valid || s.status == "" || bot == claim && bot.HasAddresses():
		id = v.judgeAddress(ctx, &r, bot)
	case s.status == SignatureInvalid:
		id = Identity{Verdict: Spoofed}
	default:
		id = Identity{Verdict: Unverified}
	}

	id.Bot = bot
	id.Signature = s.status
	id.Signer = s.Signer
	id.Digest = s.Digest
	id.Reason = cmp.Or(id.Reason, Reason(s.Reason))
	if s.Err != nil {
		id.SignatureError = s.describe()
	}
	return id
}
