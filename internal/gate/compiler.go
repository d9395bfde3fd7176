package gate

import (
	"fmt"
	"strings"

	"github.com/botgate/botgate/internal/robots/publish"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify/bots"
)

// Compiler checks lists of rules against one catalogue. It compiles identical
// lists once, because thousands of sites often share a few. It is not safe for
// concurrent use.
type Compiler struct {
	catalogue  *bots.Catalogue
	vocabulary *policy.Vocabulary
	compiled   map[string]*policy.Policy
}

// NewCompiler returns a compiler for a catalogue. With hasFeeds, a rule may name
// a bot that the catalogue lacks today, and gets a warning for that.
func NewCompiler(catalogue *bots.Catalogue, networks policy.Networks, hasFeeds bool) *Compiler {
	vocabulary := policy.NewVocabulary(catalogue).WithNetworks(networks)
	if hasFeeds {
		vocabulary = vocabulary.Tolerant()
	}
	return &Compiler{catalogue: catalogue, vocabulary: vocabulary, compiled: map[string]*policy.Policy{}}
}

// Compile returns the policy for a list of rules. Its warnings point at the
// first place where that list was written.
func (c *Compiler) Compile(rules []policy.Rule) (*policy.Policy, error) {
	key := keyOf(rules)
	if known := c.compiled[key]; known != nil {
		return known, nil
	}
	compiled, err := policy.New(c.vocabulary, rules)
	if err != nil {
		return nil, err
	}
	c.compiled[key] = compiled
	return compiled, nil
}

// CheckTokens reports a robots.txt token that publish_robots would never write.
func (c *Compiler) CheckTokens(tokens []string) error {
	if len(tokens) == 0 {
		return nil
	}
	return publish.CheckExcept(tokens, c.catalogue)
}

func keyOf(rules []policy.Rule) string {
	var key strings.Builder
	for _, rule := range rules {
		rule.Source = ""
		fmt.Fprintf(&key, "%#v", rule)
	}
	return key.String()
}
