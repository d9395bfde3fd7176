package ranges

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/text/printable"
)

const (
	// staleAfter is the age past which a list still proves, but no longer disproves.
	staleAfter = 48 * time.Hour
	// dropAfter is the age past which its addresses may belong to someone else.
	dropAfter = 30 * 24 * time.Hour
	// proxyRefresh leaves time for two retries: a CDN may use a new edge 30 minutes after it lists it.
	proxyRefresh = 15 * time.Minute
)

// NetworkPrefix begins the id of each list of the kind Network.
const NetworkPrefix = "network:"

// Kind says whose addresses a list holds. It decides what happens to private ones.
type Kind int

// The kinds of list.
const (
	// Bots is the list of a bot's operator.
	Bots Kind = iota
	// CDN is the list of a CDN's edges. Private addresses in it are dropped: they are not the CDN's.
	CDN
	// Proxies is the owner's own list of proxies. It may hold whole private networks.
	Proxies
	// Network is a list that the owner's rules name. It may hold anything.
	Network
)

func (k Kind) isOfProxies() bool { return k == CDN || k == Proxies }

// Source says where a list comes from.
type Source struct {
	// Location is a URL or a file.
	Location string
	// Service picks one service out of a document that has several.
	Service string
	Kind    Kind
}

// List is the last good copy of one source.
type List = persist.Copy[*Set]

// Updater keeps lists current.
type Updater = persist.Updater[*Set]

// NewList returns a list that has not loaded yet.
func NewList(source Source) *List {
	var every time.Duration
	if source.Kind.isOfProxies() {
		every = proxyRefresh
	}
	return persist.NewCopy(persist.Source[*Set]{
		Location: source.Location,
		Refresh:  every,
		Parse: func(data []byte) (*Set, error) {
			prefixes, err := source.parse(data)
			return NewSet(prefixes), err
		},
		Count:     func(s *Set) int { return len(s.prefixes) },
		Key:       source.storageKey(),
		Field:     "prefixes",
		Marshal:   func(s *Set) ([]byte, error) { return json.Marshal(s.prefixes) },
		Unmarshal: source.unmarshal,
	})
}

// storageKey names a stored list by its source, so that a list that is pointed
// elsewhere does not inherit the old addresses.
func (s Source) storageKey() string {
	name := s.Location + "\n" + s.Service
	if s.Kind == Proxies {
		name += "\nproxies"
	}
	if s.Kind == Network {
		name += "\nnetwork"
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("botgate/lists/%x.json", sum[:8])
}

func (s Source) unmarshal(data []byte) (*Set, error) {
	var prefixes []netip.Prefix
	if err := json.Unmarshal(data, &prefixes); err != nil {
		return nil, err
	}
	prefixes, err := s.Kind.check(prefixes)
	return NewSet(prefixes), err
}

// NewUpdater returns an Updater that has no lists yet, and that logs their failures.
func NewUpdater(log *slog.Logger) *Updater {
	u := &Updater{Copies: map[string]*List{}, Minor: map[string]bool{}, Log: log, Noun: "address list"}
	u.Warn = func(id string, err error) {
		list := u.Copies[id]
		message := "address list is unusable; keeping the last good copy"
		if list.Current() == nil && strings.HasPrefix(id, NetworkPrefix) {
			message = "a network's list is unavailable; until it loads, no rule refuses its addresses, and no allow lets them in"
		} else if list.Current() == nil {
			message = "address list is unavailable; nobody is called spoofed for missing it"
		}
		log.Warn(message, "list", id, "source", list.Location(), "error", printable.Text(err.Error()))
	}
	return u
}

// Usable returns the prefixes of a list that may be relied on, or nil. current
// means that they are recent and complete, so that a miss is a definite no.
func Usable(list *List, now time.Time) (set *Set, current bool) {
	edition := list.Current()
	if edition == nil {
		return nil, false
	}
	age := edition.Age(now)
	if age >= dropAfter {
		return nil, false
	}
	return edition.Value, age < staleAfter && !edition.Unconfirmed
}
