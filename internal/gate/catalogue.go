package gate

import (
	"slices"

	"github.com/botgate/botgate/policy"
)

// This file swaps a new catalogue in under a running server.

// Settle waits until every feed and list has loaded or failed. Call it after Start.
func (g *Gate) Settle() {
	g.followCatalogue()
	g.feeds.Wait()
	g.followCatalogue()
	g.Verifier().Update(g.life)
	g.atlas.Update(g.life)
	g.Verifier().Wait()
	g.atlas.Wait()
}

// followCatalogue takes in a feed that has changed. Budgets and brakes go by
// words, not by catalogue entries, so they carry on.
func (g *Gate) followCatalogue() {
	g.swapping.Lock()
	defer g.swapping.Unlock()
	if !g.feeds.Update(g.life) {
		return
	}
	next, err := g.nextSnapshot(g.current.Load())
	if err != nil {
		g.log.Warn("cannot use the new catalogue; keeping the last one", "error", err.Error())
		return
	}
	next.verifier.Update(g.life)
	g.current.Store(next)
	g.brakes.Store(nil) // a brake that could not be read may name a bot that has now come
	g.log.Info("the catalogue has changed", "bots", len(next.catalogue.Bots()))
}

// nextSnapshot checks every site's rules against the latest catalogue.
func (g *Gate) nextSnapshot(last *snapshot) (*snapshot, error) {
	verifier, err := last.verifier.WithCatalogue(g.feeds.Current())
	if err != nil {
		return nil, err
	}
	next := newSnapshot(verifier, g.config.Networks(), true)
	warned := map[string]bool{}
	for _, d := range g.directives {
		before := last.directives[d.index].policy
		rules, problems := next.recompile(d.Rules, before)
		next.addDirective(d.DirectiveConfig, rules)
		for _, problem := range problems {
			if !warned[problem] && !slices.Contains(before.Warnings(), problem) {
				warned[problem] = true
				g.log.Warn(problem)
			}
		}
	}
	return next, nil
}

// recompile falls back on the policy from before, whose selectors work with any catalogue.
func (s *snapshot) recompile(rules []policy.Rule, before *policy.Policy) (_ *policy.Policy, problems []string) {
	compiled, err := s.compiler.Compile(rules)
	if err != nil {
		return before, []string{err.Error()}
	}
	return compiled, compiled.Warnings()
}
