// Package gate composes verification, policy and budgets into the way of a
// request: Identify once, Decide for each directive, Finish once. The live
// handler, explain and audit all run it, so they cannot disagree.
package gate

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// Config sets up a Gate. Zero fields mean no store, storage or logs.
type Config struct {
	// Verify's Storage also keeps the gate's own state, and its Log takes warnings.
	Verify verify.Config
	// StorageID changes when Storage is a different place.
	StorageID   string
	AllowReplay bool
	// State is shared with the Gate that this one replaces.
	State *State
	// Shared must be built on State.Memory.
	Shared    *store.Shared
	Decisions *zap.Logger
	// Now is the clock of requests, which in a replay is the log's. Default: time.Now.
	Now func() time.Time
}

// Gate is one configuration's gate. It is safe for concurrent use.
type Gate struct {
	Verifier   *verify.Verifier
	Vocabulary *policy.Vocabulary

	config        Config
	catalogue     *bots.Catalogue
	state         *State
	store         store.Store
	log           *slog.Logger
	generation    uint64
	sites         []*Site
	tallies       map[*bots.Bot]*tally
	logsDecisions bool
	brakes        atomic.Pointer[parsedBrakes]

	warnHidden, warnSoftened, warnUnrecorded sync.Once

	started    bool
	life       context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// New reads the files that config names. It starts nothing, and does not use the network.
func New(config Config) (*Gate, error) {
	if config.State == nil {
		config.State = NewState()
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	config.Decisions = cmp.Or(config.Decisions, zap.NewNop())
	g := &Gate{config: config, state: config.State, store: config.State.Memory, generation: config.State.generations.Add(1)}
	g.log = cmp.Or(config.Verify.Log, slog.New(slog.DiscardHandler))
	if config.Shared != nil {
		g.store = config.Shared
	}

	config.Verify.Cache = &g.state.cache
	if !config.AllowReplay {
		config.Verify.Signatures.FirstUse = g.store.FirstUse
	}
	var err error
	if g.Verifier, err = verify.New(config.Verify); err != nil {
		return nil, err
	}
	g.catalogue = g.Verifier.Catalogue()
	if g.Vocabulary, err = policy.NewVocabulary(g.catalogue); err != nil {
		return nil, err
	}
	g.tallies = g.state.counters.talliesOf(g.catalogue)
	// Asked once, since Caddy filters by a logger's name only after zap has done its own work.
	g.logsDecisions = config.Decisions.Check(zap.InfoLevel, "") != nil
	g.life, g.stop = context.WithCancel(context.Background())
	return g, nil
}

// Now reads the clock of requests.
func (g *Gate) Now() time.Time { return g.config.Now() }

// Claims reports whether a request says that it is a bot's, or may be signed.
// It is all that a person's request costs, and does not allocate.
func (g *Gate) Claims(header http.Header) bool {
	return g.catalogue.Claim(UserAgent(header)) != nil || webbotauth.MayBeSigned(header)
}

// UserAgent is header.Get("User-Agent") without the cost of canonicalising the name.
func UserAgent(header http.Header) string {
	if values := header["User-Agent"]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// Identify finds out who a visit is from.
func (g *Gate) Identify(ctx context.Context, v *Visit) {
	v.Identity = g.Verifier.Identify(ctx, v.Request)
	id := &v.Identity
	switch {
	case v.EarlyData && (id.Proof == verify.ByRange || id.Proof == verify.ByDNS):
		id.Verdict, id.Proof, id.Reason = verify.Unverified, "", verify.ProxyAddress
	case id.Reason == verify.ProxyAddress:
		g.warnHidden.Do(func() {
			g.log.Warn("a bot's address is a proxy's or a private one, so it cannot be verified. If Caddy is behind a proxy or CDN, set "+
				"'servers { trusted_proxies static <its ranges>; trusted_proxies_strict }' in the global options. This is logged once",
				"client_ip", v.clientIP(), "bot", id.Bot.ID)
		})
	}
}

// WrongBody withdraws the signature of a visit whose body is not the one that
// was signed, and reports whether it is refused for that.
func (g *Gate) WrongBody(ctx context.Context, v *Visit, unanswered bool) (refused bool) {
	v.Identity = g.Verifier.WrongBody(ctx, v.Request)
	if refused = unanswered && !v.Identity.VerifiedSearch(); refused {
		v.adopt(Decision{
			Action: Deny, Rule: "content-digest", Status: http.StatusBadRequest,
			Message: "The body does not match its signed Content-Digest.",
		})
	}
	return refused
}

// Finish logs and counts a visit, after every directive has had its say.
func (g *Gate) Finish(v *Visit) {
	d := &v.Decision
	if v.Identity.Bot == nil && !d.Refuses() {
		return
	}
	if v.Identity.VerifiedSearch() {
		g.finishSearch(v)
	}
	if d.softened && !d.Observed {
		g.warnSoftened.Do(func() {
			g.log.Warn("answered 429 in place of a refusal, because the client may be a real search crawler that could not be verified. "+
				"Mend trusted_proxies, the resolvers or the lists; 'caddy botgate doctor' checks them. This is logged once",
				"bot", v.Identity.Bot.ID, "cause", v.doubt(), "rule", d.Rule)
		})
	}
	g.count(v)
	if !g.logsDecisions {
		return
	}
	if entry := g.config.Decisions.Check(zap.InfoLevel, decision.Message); entry != nil {
		entry.Write(zap.Inline(v))
	}
}

// finishSearch ends a page's refusal only here, because a later directive
// may refuse what an earlier one let through.
func (g *Gate) finishSearch(v *Visit) {
	switch d := &v.Decision; {
	case d.Action == Throttle && !d.Observed:
		g.noteSlowed(v)
	case d.Refuses():
	case v.paced && g.config.Shared != nil: // what no pace rule selects never touches a shared store
		g.store.Served(v.Time, v.page())
	case g.state.Memory.HasRefusals():
		g.state.Memory.Served(v.Time, v.page())
	}
}
