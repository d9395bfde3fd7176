package gate

import (
	"sync"
	"sync/atomic"

	"github.com/botgate/botgate/internal/gate/catalogue"
	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/gate/notify"
	"github.com/botgate/botgate/internal/gate/overload"
	"github.com/botgate/botgate/internal/gate/standing"
	"github.com/botgate/botgate/internal/netaddr/geo"
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/robots/siterobots"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/verify"
)

// State is everything that survives a reload. It holds no logger or context of
// any one configuration, and is safe for concurrent use.
type State struct {
	Memory *store.Memory

	verifyCache verify.Cache
	feedCache   catalogue.Cache
	geoCache    geo.Cache
	// held counts the requests that wait for a button's delay, or for credit.
	held       overload.InFlight
	repayments signals
	returns    returns
	// standings makes its table at the first call.
	standings func() *standing.Table
	// seenRevocation is the latest of passKeys' that the table has followed.
	seenRevocation atomic.Int64
	passKeys       challenge.Keys
	// webhook and events hold what each receiver has yet to be told. reported says what need not be told again.
	webhook, events notify.Outbox
	reported        warnings
	// proxyHeaders is by host.
	proxyHeaders persist.Pool[string, *verify.ProxyHeaders]
	robots       *siterobots.Cache
	// loads is by a directive's name, or else by rule key.
	loads persist.Pool[string, *protectedSite]
	// inFlight and latency are by rule key.
	inFlight persist.Pool[string, *overload.InFlight]
	latency  persist.Pool[string, *overload.Latency]
}

// NewState returns the state of a process that has just started.
func NewState() *State {
	return &State{Memory: store.NewMemory(), robots: siterobots.NewCache(), standings: sync.OnceValue(standing.New)}
}

func (s *State) dropBefore(generation persist.Generation) {
	s.robots.DropBefore(generation)
	s.proxyHeaders.DropBefore(generation)
	s.loads.DropBefore(generation)
	s.inFlight.DropBefore(generation)
	s.latency.DropBefore(generation)
}
