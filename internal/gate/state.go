package gate

import (
	"github.com/botgate/botgate/internal/catalogue"
	"github.com/botgate/botgate/internal/challenge"
	"github.com/botgate/botgate/internal/reload"
	"github.com/botgate/botgate/internal/siterobots"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/internal/throttle"
	"github.com/botgate/botgate/verify"
)

// State is everything that survives a reload. It holds no logger or context of
// any one configuration, and is safe for concurrent use.
type State struct {
	Memory *store.Memory

	verifyCache verify.Cache
	feedCache   catalogue.Cache
	heldPresses throttle.InFlight
	passKeys    challenge.Keys
	// proxyHeaders is by host.
	proxyHeaders reload.Pool[string, *verify.ProxyHeaders]
	robots       *siterobots.Cache
	// inFlight and latency are by rule key.
	inFlight reload.Pool[string, *throttle.InFlight]
	latency  reload.Pool[string, *throttle.Latency]
}

// NewState returns the state of a process that has just started.
func NewState() *State { return &State{Memory: store.NewMemory(), robots: siterobots.NewCache()} }

func (s *State) dropBefore(generation reload.Generation) {
	s.robots.DropBefore(generation)
	s.proxyHeaders.DropBefore(generation)
	s.inFlight.DropBefore(generation)
	s.latency.DropBefore(generation)
}
