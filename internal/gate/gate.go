// Package gate is the way of a request, and the only place where its steps are
// put in order:
//
//	if directive.Ignores(header) { … }   // most people: straight to the site
//	v := gate.Begin(ctx, input)          // who is it?
//	v.Serve(w, r, directive, exchange)   // access, challenge, pace, and then the site
//
// Serve is called for each directive that the request meets. When the outermost
// call returns, one record goes to the log, the metrics and the dashboard.
//
// The Caddy handler, the request matcher, explain and the audit are adapters.
// Each only describes its request, so they cannot disagree.
//
// A Gate belongs to one configuration. What must outlive a reload is in State.
package gate

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/catalogue"
	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/gate/notify"
	"github.com/botgate/botgate/internal/netaddr/geo"
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/robots/siterobots"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
)

// Config sets up a Gate. Zero fields mean no store, storage or logs.
type Config struct {
	// Verify's Storage also keeps the gate's own state, and its Log takes warnings.
	Verify verify.Config
	// Catalogue gives the bot blocks and feeds. The rest of it is taken from Verify.
	Catalogue catalogue.Config
	// Geo holds the files and URLs of MaxMind DB files.
	Geo []string
	// KeyStorage keeps the key that signs passes. Without it, a key lasts as long as State.
	KeyStorage challenge.Storage
	// StorageID changes when Storage is a different place.
	StorageID string
	// Node tells this node from others that use the same storage.
	Node        string
	AllowReplay bool
	// WholeURLs turns off the masking of secrets in what the sinks write.
	WholeURLs bool
	// IsReplay means that requests come from a log or a command. None is kept waiting.
	IsReplay bool
	// FetchRobots lets the gate ask each site for its robots.txt.
	FetchRobots bool
	// State is shared with the Gate that this one replaces.
	State *State
	// Shared must be built on State.Memory.
	Shared *store.Shared
	// Sinks receive the records of bots' requests, refusals and challenges passed.
	Sinks []decision.Sink
	// Webhook and Events, if set, are told of incidents, and of search crawlers that are kept out.
	Webhook, Events notify.Receiver
	// Now is the clock of requests, which in a replay is the log's. Default: time.Now.
	Now func() time.Time
}

// Gate is one configuration's gate. Add its sites, then call Start. From then on
// it is safe for concurrent use.
type Gate struct {
	current atomic.Pointer[snapshot]
	brakes  atomic.Pointer[parsedBrakes]
	memory  *store.Memory
	// rulesUsePasses means that some rule or matcher challenges, or asks who has passed.
	// brakeUsesPasses means that a brake has challenged since the gate started.
	rulesUsePasses  bool
	brakeUsesPasses atomic.Bool
	// watchers receive the record of every request, people's too.
	watchers []decision.Sink

	// store is the shared store, or else memory.
	store      store.Store
	config     Config
	state      *State
	log        *slog.Logger
	generation persist.Generation

	atlas *geo.Atlas
	// geoFields are those that selectors ask the atlas for.
	geoFields      map[policy.Field]bool
	toldGeoProblem string

	feeds *catalogue.Follower
	// swapping is held while a new snapshot is made.
	swapping   sync.Mutex
	directives []*Directive
	protectors []*protector
	// sites is by Binding.Site.
	sites map[string]*site
	// namedHosts and namedSigners are those that sites and selectors name.
	namedHosts, namedSigners map[string]bool
	// robotsFiles holds each robots_file once, by path.
	robotsFiles map[string]*siterobots.File
	// proxyHeaders holds what has come through a proxy for each of namedHosts, and under "" for the rest.
	proxyHeaders map[string]*verify.ProxyHeaders
	merges       *otter.Cache[mergeKey, merged]
	warnings     warnings
	hops         hops
	// userAgentHidden is when CloudFront last sent its own User-Agent in place of a client's.
	userAgentHidden atomic.Pointer[time.Time]

	life       context.Context
	endLife    context.CancelFunc
	background sync.WaitGroup
	saver      *store.Saver
}

// New reads the files that config names. It starts nothing, and does not use the network.
func New(config Config) (*Gate, error) {
	if config.State == nil {
		config.State = NewState()
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	g := &Gate{
		config: config,
		state:  config.State,

		memory:       config.State.Memory,
		store:        config.State.Memory,
		log:          cmp.Or(config.Verify.Log, slog.New(slog.DiscardHandler)),
		generation:   persist.NextGeneration(),
		proxyHeaders: map[string]*verify.ProxyHeaders{},
		merges:       newMergeCache(),
		robotsFiles:  map[string]*siterobots.File{},
		sites:        map[string]*site{},
		geoFields:    map[policy.Field]bool{},
		namedHosts:   map[string]bool{},
		namedSigners: map[string]bool{},
	}
	if config.Shared != nil {
		g.store = config.Shared
	}

	verifier, err := g.openVerifier()
	if err != nil {
		return nil, err
	}
	g.atlas, err = g.openAtlas()
	if err != nil {
		return nil, err
	}
	g.current.Store(newSnapshot(verifier, config.Networks(), config.Catalogue.Catalogue != "" || config.Catalogue.Names != ""))
	g.rememberHeaders("")
	g.life, g.endLife = context.WithCancel(context.Background())
	return g, nil
}

// openVerifier builds the catalogue, and a verifier for it.
func (g *Gate) openVerifier() (*verify.Verifier, error) {
	config := g.config.Verify
	feeds := g.config.Catalogue
	feeds.NamedLists = slices.Collect(maps.Keys(config.Sources))
	feeds.Refresh = config.Refresh
	feeds.Storage = config.Storage
	feeds.Cache = &g.state.feedCache
	feeds.Log = g.log
	feeds.Now = config.Now
	var err error
	g.feeds, err = catalogue.Open(feeds)
	if err != nil {
		return nil, err
	}

	config.Catalogue = g.feeds.Current()
	config.Sources = map[string]string{}
	maps.Copy(config.Sources, g.feeds.Sources())
	maps.Copy(config.Sources, g.config.Verify.Sources)
	config.Cache = &g.state.verifyCache
	if !g.config.AllowReplay {
		config.Signatures.FirstUse = g.store.FirstUse
	}
	return verify.New(config)
}

func (g *Gate) usesPasses() bool { return g.rulesUsePasses || g.brakeUsesPasses.Load() }

// Now reads the clock of requests.
func (g *Gate) Now() time.Time { return g.config.Now() }

// Verifier returns the verifier in use.
func (g *Gate) Verifier() *verify.Verifier { return g.current.Load().verifier }

// Compiler returns the compiler for the catalogue in use.
func (g *Gate) Compiler() *Compiler { return g.current.Load().compiler }

// Selector parses the terms of a request matcher. Call it before Start.
func (g *Gate) Selector(who []string) (*policy.Selector, error) {
	selector, err := g.Compiler().vocabulary.Parse(who, policy.ToAllow)
	if err != nil {
		return nil, err
	}
	g.prepareFor(selector)
	return selector, nil
}

// prepareFor has the gate find out what a selector needs, and fetch the keys of the signers that it names.
func (g *Gate) prepareFor(selector *policy.Selector) {
	g.rulesUsePasses = g.rulesUsePasses || selector.ReadsPass()
	for _, field := range selector.Needs() {
		g.geoFields[field] = true
	}
	for _, signer := range selector.Signers() {
		g.Verifier().KnowSigner(signer)
		g.namedSigners[signer] = true
	}
}

// Watch adds a sink that receives the record of every request that meets a
// directive, with its response. That makes people's requests cost more. Call it before Start.
func (g *Gate) Watch(sink decision.Sink) { g.watchers = append(g.watchers, sink) }
