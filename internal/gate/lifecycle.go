package gate

import (
	"context"
	"time"
)

const (
	upkeepEvery = time.Second
	// restoreWait is how long slow storage may hold up the start.
	restoreWait = time.Second
)

// Start restores saved state and begins the background work. Call it once,
// after every site is bound.
func (g *Gate) Start() {
	g.started = true
	g.state.robots.dropBefore(g.generation)
	g.state.inFlight.dropBefore(g.generation)
	g.state.latency.dropBefore(g.generation)
	g.Verifier.Update(g.life)

	restored, done := context.WithTimeout(g.life, restoreWait)
	g.background.Go(func() {
		g.restore()
		done()
	})
	<-restored.Done()

	// Apart, so that slow storage does not hold up the store, nor the store the files.
	g.repeat(g.rereadFiles)
	g.repeat(g.saveIfDue)
	if shared := g.config.Shared; shared != nil {
		g.repeat(func() { shared.Sync(g.life, g.Now(), g.log) })
	}
}

func (g *Gate) repeat(work func()) {
	g.background.Go(func() {
		for tick := time.Tick(upkeepEvery); g.life.Err() == nil; {
			work()
			select {
			case <-tick:
			case <-g.life.Done():
			}
		}
	})
}

func (g *Gate) rereadFiles() {
	g.Verifier.Update(g.life)
	for _, site := range g.sites {
		if site.robotsFile == nil {
			continue
		}
		if err := site.robotsFile.read(g.log); err != nil {
			g.log.Warn("robots_file is unusable; keeping the last good copy", "error", err.Error())
		}
	}
}

// Stop ends the background work, and saves state if the gate was started.
// Requests that are still running can finish.
func (g *Gate) Stop() {
	g.stop()
	g.background.Wait()
	g.Verifier.Wait()
	if g.started {
		g.save()
	}
}
