package gate

import (
	"hash/maphash"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
)

// This file tells a proxy that the owner has not named from a client that only says it is one.
//
// A crawler that names a further hop gets a 429 in place of a 403 either way. But
// impostors send such headers every day, and the owner must not be told to trust
// them. A real proxy soon forwards for several clients, so the alarm waits for that.

const (
	clientsOfAProxy = 3
	// hopMemory is how long a network's clients are remembered after its last request.
	hopMemory = 24 * time.Hour
)

// hops watches the networks that forward requests without being trusted. A network
// takes over its slot from any other, unless that one has shown itself a proxy.
// The zero value is ready, and it is safe for concurrent use.
type hops struct {
	mu    sync.Mutex
	slots [1024]hop
	// latest is the last believed proxy that cost a crawler a request.
	latest atomic.Pointer[decision.UntrustedHop]
}

type hop struct {
	network netip.Addr
	// clients holds hashes of the headers that named them.
	clients []uint64
	seen    time.Time
}

func (h *hop) isProxy(now time.Time) bool {
	return len(h.clients) == clientsOfAProxy && now.Sub(h.seen) < hopMemory
}

// note takes a request that names a further hop, and reports whether its sender's network is believed to be a proxy.
func (h *hops) note(now time.Time, sender netip.Addr, named netaddr.Hops) bool {
	network := netaddr.Network(sender, 24, 48) // a CDN sends from many addresses
	client := maphash.Comparable(hashSeed, named)
	h.mu.Lock()
	defer h.mu.Unlock()
	slot := &h.slots[maphash.Comparable(hashSeed, network)%uint64(len(h.slots))]
	if slot.network != network && slot.isProxy(now) {
		return false
	}
	if slot.network != network || now.Sub(slot.seen) >= hopMemory {
		*slot = hop{network: network}
	}
	slot.seen = now
	if !slot.isProxy(now) && !slices.Contains(slot.clients, client) {
		slot.clients = append(slot.clients, client)
	}
	return slot.isProxy(now)
}

// untrusted returns the latest proxy of the last day, or nil.
func (h *hops) untrusted(now time.Time) *decision.UntrustedHop {
	latest := h.latest.Load()
	if latest == nil || now.Sub(latest.Time) >= hopMemory {
		return nil
	}
	return latest
}
