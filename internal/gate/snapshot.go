package gate

import (
	"fmt"
	"sync"

	"github.com/botgate/botgate/internal/robots/publish"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// snapshot is all that depends on the catalogue. A visit reads one snapshot from
// start to end, so a new one can take its place under load. It does not change
// once requests read it.
type snapshot struct {
	catalogue *bots.Catalogue
	verifier  *verify.Verifier
	compiler  *Compiler
	// searchLists says which address lists are a search crawler's.
	searchLists map[string]bool
	// directives is by Directive.index.
	directives []directiveRules

	// publishers holds one for each distinct set of rules.
	publishers map[string]func() *publish.Publisher
}

// directiveRules is one directive's rules, as checked against the snapshot's catalogue.
type directiveRules struct {
	policy *policy.Policy
	// publisher does its work at the first call, since most sites never need it.
	publisher func() *publish.Publisher
}

func newSnapshot(verifier *verify.Verifier, networks policy.Networks, hasFeeds bool) *snapshot {
	catalogue := verifier.Catalogue()

	s := &snapshot{
		catalogue:   catalogue,
		verifier:    verifier,
		compiler:    NewCompiler(catalogue, networks, hasFeeds),
		searchLists: map[string]bool{},
		publishers:  map[string]func() *publish.Publisher{},
	}
	for _, bot := range catalogue.Bots() {
		for _, id := range bot.Lists {
			s.searchLists[id] = s.searchLists[id] || bot.Purpose == bots.Search
		}
	}
	return s
}

func (s *snapshot) addDirective(config DirectiveConfig, rules *policy.Policy) {
	key := fmt.Sprintf("%p %#v %#v", rules, config.RulePaths, config.PublishExcept)
	if s.publishers[key] == nil {
		s.publishers[key] = sync.OnceValue(func() *publish.Publisher {
			return publish.New(publish.Config{Policy: rules, Catalogue: s.catalogue, Paths: config.RulePaths, Except: config.PublishExcept})
		})
	}
	s.directives = append(s.directives, directiveRules{policy: rules, publisher: s.publishers[key]})
}
