package gate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// Brakes returns the brakes in force.
func (g *Gate) Brakes() []decision.BrakeStatus {
	active := []decision.BrakeStatus{}
	for _, brake := range *g.memory.Brakes() {
		if brake.End().After(g.Now()) {
			active = append(active, decision.BrakeStatus{Who: brake.Who, Host: brake.Host, Until: brake.End(), Challenge: brake.Challenges()})
		}
	}
	return active
}

var hostSyntax = regexp.MustCompile(`^((\*|[a-z0-9_:-]+)(\.|$))*$`)

// BrakeOrder describes a brake to set.
type BrakeOrder struct {
	Who []string
	// Host is a pattern, or "" for every host.
	Host      string
	For       time.Duration
	Challenge bool
}

// Brake answers some clients with 503, or challenges them, for a while.
func (g *Gate) Brake(order BrakeOrder) (decision.BrakeStatus, error) {
	selector, err := g.parseBrake(order.Who)
	if err != nil {
		return decision.BrakeStatus{}, err
	}
	if warnings := selector.Warnings(); warnings != nil {
		return decision.BrakeStatus{}, errors.New(warnings[0])
	}
	if err := g.checkDuration(selector, order); err != nil {
		return decision.BrakeStatus{}, err
	}
	if order.Challenge && !selector.ReachesPeople() {
		return decision.BrakeStatus{}, fmt.Errorf(`%q selects only bots, which cannot pass a challenge; leave out --challenge, or brake "browser"`, selector)
	}
	brake := decision.BrakeStatus{
		Who:       selector.String(),
		Host:      netaddr.CanonicalHost(order.Host),
		Until:     g.Now().Add(order.For).UTC(),
		Challenge: order.Challenge,
	}
	if strings.Contains(order.Host, "/") || !hostSyntax.MatchString(brake.Host) {
		return decision.BrakeStatus{}, fmt.Errorf(`%q is not a host name; write "shop.example.com" or "*.example.com"`, order.Host)
	}
	if err := g.checkEffect(selector, brake.Host); err != nil {
		if g.config.Shared == nil {
			return decision.BrakeStatus{}, fmt.Errorf("the brake would do nothing: %w", err)
		}
		brake.Warnings = append(brake.Warnings, "it can work only on other nodes: "+err.Error())
	}

	stored := store.Brake{Who: brake.Who, Host: brake.Host, Until: brake.Until}
	if brake.Challenge {
		stored.Until, stored.ChallengeUntil = time.Time{}, brake.Until
	}
	g.store.SetBrake(g.Now(), stored)
	g.followBrakes()
	g.log.Warn("brake set", "who", brake.Who, "host", brake.Host, "challenge", brake.Challenge, "until", brake.Until.Format(time.RFC3339))
	brake.Warnings = append(brake.Warnings, g.keepBrakes()...)
	return brake, nil
}

func (g *Gate) checkDuration(selector *policy.Selector, order BrakeOrder) error {
	if order.For <= 0 {
		return errors.New("a brake needs a positive duration, such as 2h")
	}
	if order.For <= MaxRefusalLimit || order.Challenge { // no search crawler is challenged
		return nil
	}
	for _, bot := range g.current.Load().catalogue.Bots() {
		if bot.Purpose == bots.Search && selector.Reaches(bot) {
			return fmt.Errorf(`this reaches search crawlers such as %s, which drop URLs that keep answering 503; `+
				`use at most 48h, or add "!claimed+search"`, bot.ID)
		}
	}
	return nil
}

// checkEffect says why a brake could not refuse anyone on this node.
func (g *Gate) checkEffect(selector *policy.Selector, host string) error {
	for _, signer := range selector.Signers() {
		if !g.checksSigner(signer) {
			return fmt.Errorf(`the configuration does not name the signer %s, so its signatures are not checked; `+
				`give it a "bot" block, or brake "unlisted"`, signer)
		}
	}
	for _, field := range selector.Needs() {
		if !g.knows(field) {
			return errors.New(lacksField(field))
		}
	}
	var hasSite bool
	for _, d := range g.directives {
		if host != "" && !d.TakesHost(host) {
			continue
		}
		if !d.Observe {
			return nil
		}
		hasSite = true
	}
	switch {
	case hasSite:
		return errors.New(`every directive that it reaches has "mode observe", which refuses nothing`)
	case host == "":
		return errors.New("no site has the botgate directive")
	}
	return fmt.Errorf("no site with the botgate directive takes the host %s", host)
}

// checksSigner reports whether keys are looked for when a request names a signer.
func (g *Gate) checksSigner(signer string) bool {
	if g.config.Verify.Signatures.DiscoverAny || g.namedSigners[signer] {
		return true
	}
	for url := range g.config.Verify.Signatures.KeyFiles {
		if agent, _ := webbotauth.ParseAgent(url); agent.Signer == signer {
			return true
		}
	}
	return g.current.Load().catalogue.BySigner(signer) != nil
}

// keepBrakes saves a change, and says where it has not reached.
func (g *Gate) keepBrakes() (warnings []string) {
	if err := g.Save(); err != nil {
		warnings = append(warnings, err.Error())
	}
	if status := g.storeStatus(); status != nil && !status.Up {
		warnings = append(warnings, "the store is unavailable, so other nodes learn of this only when it is back")
	}
	return warnings
}

// Lift ends the brakes set with the same terms, on one host or, with "", on all.
func (g *Gate) Lift(who []string, host string) ([]decision.BrakeStatus, error) {
	text := strings.Join(who, " ")
	if selector, err := g.parseBrake(who); err == nil { // its bot may have left the configuration
		text = selector.String()
	}
	var lifted []decision.BrakeStatus
	for _, brake := range g.Brakes() {
		if !sameTerms(brake.Who, text) || host != "" && brake.Host != netaddr.CanonicalHost(host) {
			continue
		}
		// It ends at the zero time, so that a node whose clock is behind sees it as lifted too.
		g.store.SetBrake(g.Now(), store.Brake{Who: brake.Who, Host: brake.Host})
		g.log.Info("brake lifted", "who", brake.Who, "host", brake.Host)
		lifted = append(lifted, brake)
	}
	if lifted == nil {
		return nil, fmt.Errorf(`no brake is set for %q; give all of its terms, as "caddy botgate status" lists them`, strings.TrimSpace(text+" "+host))
	}
	lifted[len(lifted)-1].Warnings = g.keepBrakes()
	return lifted, nil
}

func sameTerms(a, b string) bool {
	return slices.Equal(slices.Sorted(strings.FieldsSeq(a)), slices.Sorted(strings.FieldsSeq(b)))
}
