package verify

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/verify/internal/ranges"
	"github.com/botgate/botgate/verify/internal/rdns"
	"github.com/botgate/botgate/webbotauth"
)

// Verifier identifies requests. It is safe for concurrent use.
type Verifier struct {
	config Config
	held   Cache           // the part of config.Cache that is in use
	lists  *ranges.Updater // holds only the lists that have a source
	cdns   []string        // list ids
	owners []listOwner
	// prefixes and inconclusive index the addresses that stand in a bot's own entry.
	prefixes, inconclusive map[*bots.Bot]*ranges.Set
	resolver               *rdns.Resolver // nil if DNS is off
	keys                   *keyring
	signatures             webbotauth.Verifier
}

// New reads the files that config names. It does not use the network.
func New(config Config) (*Verifier, error) {
	config.Catalogue = cmp.Or(config.Catalogue, bots.Builtin())
	config.DNSTimeout = cmp.Or(config.DNSTimeout, time.Second)
	config.Refresh = cmp.Or(config.Refresh, 6*time.Hour)
	config.Cache = cmp.Or(config.Cache, new(Cache))
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if config.Now == nil {
		config.Now = time.Now
	}

	v := &Verifier{config: config}
	err := v.openLists()
	if err != nil {
		return nil, err
	}
	if !config.Offline || len(config.Resolvers) > 0 {
		v.resolver = v.held.resolvers.borrow(&config.Cache.resolvers, strings.Join(config.Resolvers, " "), func() *rdns.Resolver { return rdns.New(config.Resolvers) })
	}
	if v.keys, err = newKeyring(config, &v.held); err != nil {
		return nil, err
	}
	v.signatures = webbotauth.Verifier{Keys: v.keys, MaxLifetime: config.Signatures.MaxLifetime, AllowTestKeys: config.Signatures.AllowTestKeys}
	return v, nil
}

// Catalogue returns the catalogue in use.
func (v *Verifier) Catalogue() *bots.Catalogue { return v.config.Catalogue }

// Update starts the downloads that are due, and rereads the files that have
// changed. Call it once before serving, then about every second. Downloads end with ctx.
func (v *Verifier) Update(ctx context.Context) {
	v.config.Cache.replace(&v.held)
	v.lists.Update(ctx)
	v.keys.reread(v.config.Log)
}

// Wait waits for the downloads in progress.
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
		id := v.judgeAddress(ctx, &r, claim)
		id.Bot = claim
		return id
	}
	return v.judge(ctx, r, claim, v.checkSignatures(ctx, r, claim))
}

// WrongBody identifies a request anew once its body has failed Identity.Digest.
func (v *Verifier) WrongBody(ctx context.Context, r Request) Identity {
	failed := signature{Result: webbotauth.Result{Reason: webbotauth.BadSignature, Err: webbotauth.ErrDigest}, status: SignatureInvalid}
	return v.judge(ctx, r, v.config.Catalogue.Claim(r.UserAgent), failed)
}

// judge weighs the User-Agent's claim and the signature together.
func (v *Verifier) judge(ctx context.Context, r Request, claim *bots.Bot, s signature) Identity {
	if claim == nil && s.status == "" {
		return Identity{}
	}
	bot, signerBot := claim, v.config.Catalogue.BySigner(s.Signer)
	if claim == nil || claim == bots.Unlisted {
		bot = cmp.Or(signerBot, bots.Unlisted)
	}

	var id Identity
	switch valid := s.status == SignatureValid; {
	case valid && bot == signerBot:
		id = Identity{Verdict: Verified, Proof: BySignature, Evidence: s.KeyID}
	case valid && bot == bots.Unlisted:
		id = Identity{Verdict: Signed, Evidence: s.KeyID}
	case valid || s.status == "" || bot == claim && bot.HasAddresses():
		id = v.judgeAddress(ctx, &r, bot)
	case s.status == SignatureInvalid:
		id = Identity{Verdict: Spoofed}
	default:
		id = Identity{Verdict: Unverified}
	}

	id.Bot, id.Signature, id.Signer, id.Digest = bot, s.status, s.Signer, s.Digest
	id.Reason = cmp.Or(id.Reason, Reason(s.Reason))
	if s.Err != nil {
		id.SignatureError = s.describe()
	}
	return id
}
