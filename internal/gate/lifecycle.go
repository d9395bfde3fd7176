package gate

import (
	"time"

	"github.com/botgate/botgate/internal/gate/overload"
	"github.com/botgate/botgate/internal/store"
)

const (
	upkeepEvery = time.Second
	// keepIncidentsEvery is how much of an incident's record a crash may lose.
	keepIncidentsEvery = 15 * time.Second
)

// Start restores saved state and begins the background work. Call it once,
// after every site is bound.
func (g *Gate) Start() {
	g.state.dropBefore(g.generation)
	g.nameProtectors()
	g.Verifier().Update(g.life)
	g.saver = g.memory.StartSaver(store.SaverConfig{
		Storage:   g.config.Verify.Storage,
		StorageID: g.config.StorageID,
		Node:      g.config.Node,
		Log:       g.log,
		Now:       g.config.Now,
	})

	if g.rulesUsePasses {
		g.keepPassKeys()
	}
	g.followBrakes()
	g.startDeliveries()
	g.announceInterrupted()

	// Each has a goroutine of its own, so that a slow store does not hold up the files.
	g.repeat(upkeepEvery, g.updateSources)
	g.repeat(upkeepEvery, g.updateAtlas)
	if len(g.protectors) > 0 && !g.config.IsReplay {
		g.repeat(overload.TickEvery, g.tickProtectors)
		g.repeat(keepIncidentsEvery, g.keepPresentIncidents)
	}
	if shared := g.config.Shared; shared != nil {
		g.repeat(upkeepEvery, func() { shared.Sync(g.life, g.Now(), g.log) })
	}
}

// repeat runs work now, and then at intervals until Stop.
func (g *Gate) repeat(every time.Duration, work func()) {
	g.background.Go(func() {
		tick := time.Tick(every)
		for g.life.Err() == nil {
			work()
			select {
			case <-tick:
			case <-g.life.Done():
			}
		}
	})
}

func (g *Gate) updateSources() {
	g.followBrakes()
	g.followRevocation()
	g.followCatalogue()
	g.Verifier().Update(g.life)
	for _, file := range g.robotsFiles {
		file.Reread()
	}
}

// Save writes to storage what a restart must not lose. It takes about a second at most.
func (g *Gate) Save() error {
	g.keepPresentIncidents()
	return g.saver.Save()
}

// Stop ends the background work, and saves state if the gate was started.
// Requests that are still running can finish.
func (g *Gate) Stop() {
	g.endLife()
	g.background.Wait()
	g.feeds.Wait()
	g.atlas.Wait()
	g.Verifier().Wait()
	g.saver.Stop()
}
