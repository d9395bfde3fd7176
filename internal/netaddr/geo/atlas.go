package geo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/text/printable"
)

// Config sets up an Atlas.
type Config struct {
	// Locations are files or URLs. Where two know the same thing, the first is believed.
	Locations []string
	Refresh   time.Duration
	// Storage may be nil.
	Storage persist.Storage
	// Cache is shared with the Atlas that this one replaces.
	Cache *Cache
	Log   *slog.Logger
	Now   func() time.Time
}

// Cache carries databases from one Atlas to the next. The zero Cache is ready.
type Cache = persist.Pool[string, *persist.Copy[*database]]

// Atlas holds the last good copy of each database. It is safe for concurrent use.
type Atlas struct {
	copies     []*persist.Copy[*database]
	updater    *persist.Updater[*database]
	cache      *Cache
	generation persist.Generation
}

// Open reads the databases that are files. It does not use the network.
func Open(c Config) (*Atlas, error) {
	a := &Atlas{cache: c.Cache, generation: persist.NextGeneration()}
	a.updater = &persist.Updater[*database]{
		Copies:  map[string]*persist.Copy[*database]{},
		Refresh: c.Refresh, Storage: c.Storage, Now: c.Now, Log: c.Log, Noun: "geo database",
	}
	a.updater.Warn = func(id string, err error) {
		source := a.updater.Copies[id]
		message := "a geo database is unusable; keeping the last good copy"
		if source.Current() == nil {
			message = "a geo database is unavailable; until it loads, the words that need it refuse and allow nobody"
		}
		c.Log.Warn(message, "source", source.Location(), "error", printable.Text(err.Error()))
	}
	for _, location := range c.Locations {
		if _, err := os.Stat(location); err != nil && !persist.IsURL(location) {
			return nil, fmt.Errorf("geo: %w; give an existing .mmdb file or an https URL", err)
		}
		source := c.Cache.Get(a.generation, location, func() *persist.Copy[*database] { return newCopy(location) })
		a.copies = append(a.copies, source)
		a.updater.Copies[location] = source
	}
	a.updater.ReadFiles()
	return a, nil
}

func newCopy(location string) *persist.Copy[*database] {
	sum := sha256.Sum256([]byte(location))
	return persist.NewCopy(persist.Source[*database]{
		Location: location,
		MaxBytes: maxBytes,
		Parse:    parse,
		Count:    func(*database) int { return 0 }, // one that is cut off does not parse
		Key:      fmt.Sprintf("botgate/geo/%x.json", sum[:8]),
		Field:    "database",
		Marshal:  func(d *database) ([]byte, error) { return json.Marshal(d.data) },
		Unmarshal: func(stored []byte) (*database, error) {
			var data []byte
			if err := json.Unmarshal(stored, &data); err != nil {
				return nil, err
			}
			return parse(data)
		},
	})
}

// Update starts the downloads that are due, and rereads the files that have changed.
func (a *Atlas) Update(ctx context.Context) {
	a.cache.DropBefore(a.generation)
	a.updater.Update(ctx)
}

// Wait waits for the downloads in progress.
func (a *Atlas) Wait() { a.updater.Wait() }

// LookUp says where an address is.
func (a *Atlas) LookUp(addr netip.Addr) Place {
	var place Place
	for _, source := range a.copies {
		edition := source.Current()
		if edition == nil || !addr.IsValid() {
			continue
		}
		found := edition.Value.lookUp(netaddr.Client(addr))
		if place.ASN == 0 && found.ASN != 0 {
			place.ASN, place.Owner = found.ASN, found.Owner
		}
		place.Country = cmp.Or(place.Country, found.Country)
	}
	return place
}

// Status describes one database.
type Status struct {
	Source string `json:"source"`
	// HasASN and HasCountry are both false if there is no good copy.
	HasASN     bool `json:"has_asn"`
	HasCountry bool `json:"has_country"`
	// Built is the date that the file gives for itself.
	Built    time.Time `json:"built,omitzero"`
	Failures uint64    `json:"failures"`
	// Error is that of the last attempt.
	Error string `json:"error,omitempty"`
}

// IsLoaded reports whether there is a good copy.
func (s Status) IsLoaded() bool { return s.HasASN || s.HasCountry }

// String says in a line how the database stands.
func (s Status) String() string {
	text := "not loaded"
	switch {
	case s.HasASN && s.HasCountry:
		text = "autonomous systems and countries"
	case s.HasASN:
		text = "autonomous systems"
	case s.HasCountry:
		text = "countries"
	}
	if s.IsLoaded() {
		text += ", built " + s.Built.Format(time.DateOnly)
	}
	if s.Error != "" {
		text += "; last attempt: " + s.Error
	}
	return s.Source + ": " + text
}

// Status describes the databases, in order.
func (a *Atlas) Status() (all []Status) {
	for _, source := range a.copies {
		s := Status{Source: source.Location()}
		s.Failures, s.Error = source.Failures()
		if edition := source.Current(); edition != nil {
			d := edition.Value
			s.HasASN, s.HasCountry = d.hasASN, d.hasCountry
			s.Built = time.Unix(int64(min(d.reader.Metadata.BuildEpoch, 1<<33)), 0).UTC() // JSON has no year past 9999
		}
		all = append(all, s)
	}
	return all
}
