// Package catalogue builds the catalogue of one configuration, and keeps it current.
//
// There are four layers. The built-in catalogue is the base. The "catalogue" feed
// adds bots or replaces them. The configuration's bot blocks come next, and win
// every conflict. Last, the "names" feed gives an id and a purpose to clients
// that would still be unlisted.
//
// A feed is a file or a URL, and package persist keeps its last good copy. An
// invalid entry is skipped. So no feed stops a configuration from loading.
package catalogue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/verify/bots"
)

// Config sets up a Follower. The zero Config gives the built-in catalogue.
//
// It has no offline setting. Offline means "contact only what the configuration
// names", and a feed has no default location. The verifier leaves a feed's lists off.
type Config struct {
	// Catalogue and Names are each a URL, a file or "".
	Catalogue, Names string
	// Blocks are the bot blocks, by id.
	Blocks map[string]Block
	// NamedLists are the ids of lists that the configuration gives a source for.
	// With a Catalogue, each is in the result even before the feed has defined it.
	NamedLists []string

	// Refresh is how often feeds are downloaded. Default: 6h.
	Refresh time.Duration
	// Storage, if set, keeps downloaded feeds across restarts.
	Storage persist.Storage
	// Cache, if set, is shared with the Follower that this one replaces.
	Cache *Cache
	Log   *slog.Logger
	// Now is the clock by which feeds age. Default: time.Now.
	Now func() time.Time
}

// Cache carries feeds from one Follower to the next. The zero Cache is ready,
// and it is safe for concurrent use.
type Cache struct {
	feeds persist.Pool[feedKey, *persist.Copy[*feed]]
}

type feedKey struct{ option, location string }

// Follower holds the merged catalogue. It is safe for concurrent use.
type Follower struct {
	config     Config
	generation persist.Generation
	feeds      *persist.Updater[*feed] // by option
	sources    map[string]string
	current    atomic.Pointer[bots.Catalogue]

	mu sync.Mutex
	// catalogue and names are the editions that were last merged.
	catalogue, names *feed
}

// Open reads the feeds that are files, and the stored copies of those that are
// URLs. It does not use the network, and waits at most a second for storage.
func Open(config Config) (*Follower, error) {
	config.Refresh = cmp.Or(config.Refresh, 6*time.Hour)
	config.Cache = cmp.Or(config.Cache, new(Cache))
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if config.Now == nil {
		config.Now = time.Now
	}
	for _, id := range slices.Sorted(maps.Keys(config.Blocks)) {
		if err := config.Blocks[id].Check(id); err != nil {
			return nil, err
		}
	}

	f := &Follower{config: config, generation: persist.NextGeneration()}
	f.feeds = &persist.Updater[*feed]{
		Copies:  map[string]*persist.Copy[*feed]{},
		Refresh: config.Refresh,
		Storage: config.Storage,
		Now:     config.Now,
		Log:     config.Log,
		Noun:    "catalogue feed",
		Warn:    f.warn,
	}
	if err := f.follow(catalogueOption, config.Catalogue); err != nil {
		return nil, fmt.Errorf("%s: %w", catalogueOption, err)
	}
	if err := f.follow(namesOption, config.Names); err != nil {
		return nil, fmt.Errorf("%s: %w", namesOption, err)
	}
	f.feeds.ReadFiles()
	f.feeds.Restore(slices.Collect(maps.Keys(f.feeds.Copies))...)

	f.catalogue = f.adopt(catalogueOption, noFeed)
	f.names = f.adopt(namesOption, noFeed)
	merged, sources, err := f.merge()
	if err != nil {
		return nil, err
	}
	f.sources = sources
	f.current.Store(merged)
	return f, nil
}

func (f *Follower) follow(option, location string) error {
	if location == "" {
		return nil
	}
	if err := CheckLocation(location); err != nil {
		return err
	}
	key := feedKey{option: option, location: location}
	f.feeds.Copies[option] = f.config.Cache.feeds.Get(f.generation, key, func() *persist.Copy[*feed] {
		return newCopy(option, location)
	})
	return nil
}

// noFeed stands for a feed that is not configured, or has not loaded.
var noFeed = new(feed)

// latest returns the last good edition of a feed, or noFeed.
func (f *Follower) latest(option string) *feed {
	last := f.feeds.Copies[option]
	if last == nil || last.Current() == nil {
		return noFeed
	}
	return last.Current().Value
}

// maxSkipsLogged is how many of an edition's invalid entries its warning names.
const maxSkipsLogged = 10

// adopt returns the edition of a feed to merge, which is last if its text has
// not changed. For a new edition, it warns of the entries that were skipped.
func (f *Follower) adopt(option string, last *feed) *feed {
	next := f.latest(option)
	if next == last || next.text == last.text {
		return last
	}
	if len(next.skipped) > 0 {
		logged := next.skipped[:min(len(next.skipped), maxSkipsLogged)]
		f.config.Log.Warn("skipping invalid entries of a catalogue feed; the others are in use",
			"option", option,
			"source", f.feeds.Copies[option].Location(),
			"skipped", len(next.skipped),
			"error", errors.Join(logged...).Error())
	}
	return next
}

// merge builds the catalogue from its layers, and returns the sources of the blocks' lists too.
func (f *Follower) merge() (*bots.Catalogue, map[string]string, error) {
	merged, err := overlay(bots.Builtin(), f.catalogue.bots, f.catalogue.lists)
	if err != nil {
		return nil, nil, err
	}
	merged, sources, err := withBlocks(merged, f.config.Blocks)
	if err != nil {
		return nil, nil, err
	}

	if f.config.Catalogue != "" {
		var unknown []string
		merged, unknown, err = withPlaceholders(merged, f.config.NamedLists)
		if err != nil {
			return nil, nil, err
		}
		if unknown != nil && f.catalogue != noFeed {
			f.config.Log.Warn(`"ranges" names lists that the catalogue does not have; no bot uses them`, "lists", unknown)
		}
	}
	merged, err = withNames(merged, f.names.bots)
	return merged, sources, err
}

func (f *Follower) warn(option string, err error) {
	message := "catalogue feed is unusable; keeping the last good copy"
	if f.latest(option) == noFeed {
		message = "catalogue feed is unavailable; carrying on without its bots"
	}
	f.config.Log.Warn(message, "option", option, "source", f.feeds.Copies[option].Location(), "error", printable.Text(err.Error()))
}

// Current returns the merged catalogue.
func (f *Follower) Current() *bots.Catalogue { return f.current.Load() }

// Sources returns the URLs and files of the blocks' own lists, by list id. They are the same for every catalogue.
func (f *Follower) Sources() map[string]string { return maps.Clone(f.sources) }

// Update starts the downloads that are due, rereads the files, and reports
// whether Current has changed. Call it about every second. Downloads end with ctx.
func (f *Follower) Update(ctx context.Context) (changed bool) {
	f.config.Cache.feeds.DropBefore(f.generation)
	f.feeds.Update(ctx)

	f.mu.Lock()
	defer f.mu.Unlock()
	catalogue := f.adopt(catalogueOption, f.catalogue)
	names := f.adopt(namesOption, f.names)
	isSame := catalogue == f.catalogue && names == f.names
	f.catalogue = catalogue
	f.names = names
	if isSame {
		return false
	}
	merged, _, err := f.merge()
	if err != nil {
		f.config.Log.Warn("a catalogue feed does not fit the configuration; keeping the last good catalogue", "error", err.Error())
		return false
	}
	f.current.Store(merged)
	return true
}

// Wait waits for the downloads in progress. The next Update takes them in.
func (f *Follower) Wait() { f.feeds.Wait() }

// Status describes the feeds that are configured, in order of option.
func (f *Follower) Status() []decision.FeedStatus {
	var all []decision.FeedStatus
	for _, option := range slices.Sorted(maps.Keys(f.feeds.Copies)) {
		last := f.feeds.Copies[option]
		status := decision.FeedStatus{Option: option, Source: last.Location()}
		status.Failures, status.Error = last.Failures()
		if edition := last.Current(); edition != nil {
			status.Entries = len(edition.Value.bots) + len(edition.Value.lists)
			status.Skipped = len(edition.Value.skipped)
			status.AgeSeconds = int64(edition.Age(f.config.Now()).Seconds())
		}
		all = append(all, status)
	}
	return all
}
