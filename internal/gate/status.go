package gate

import "github.com/botgate/botgate/verify"

// Status is the state of a running gate, as the admin API gives it.
type Status struct {
	Lists  []verify.ListStatus `json:"lists"`
	Brakes []BrakeStatus       `json:"brakes"`
	Slowed []Spell             `json:"slowed"`
	// Store is nil without a shared store.
	Store *StoreStatus `json:"store,omitempty"`
}

// StoreStatus says whether the shared store is in use.
type StoreStatus struct {
	Up    bool   `json:"up"`
	Error string `json:"error,omitempty"`
}

// Status describes the gate as it is now.
func (g *Gate) Status() Status {
	status := Status{Lists: g.Verifier.Lists(), Brakes: g.Brakes()}
	status.Slowed, _ = g.state.spells.current(g.Now())
	if g.config.Shared != nil {
		status.Store = &StoreStatus{Up: true}
		if err := g.config.Shared.Err(); err != nil {
			status.Store = &StoreStatus{Error: err.Error()}
		}
	}
	return status
}
