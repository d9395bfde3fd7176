package gate

import (
	"fmt"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/notify"
	"github.com/botgate/botgate/internal/netaddr"
)

// This file words the events that an owner should hear of at once.

// startDeliveries gives each receiver a goroutine. Stop does not wait for those, since an event's handler may hang.
func (g *Gate) startDeliveries() {
	if g.config.Webhook != nil {
		go g.state.webhook.Run(g.life, g.config.Webhook, g.log)
	}
	if g.config.Events != nil {
		go g.state.events.Run(g.life, g.config.Events, g.log)
	}
}

func (g *Gate) announce(event notify.Event) {
	if g.config.Webhook != nil {
		g.state.webhook.Add(event)
	}
	if g.config.Events != nil {
		g.state.events.Add(event)
	}
}

func (g *Gate) announceIncident(p *protector, in *decision.Incident) {
	event := notify.Event{Name: notify.IncidentEnded, Site: p.name}
	switch {
	case !in.Ended.IsZero():
		event.Text = fmt.Sprintf("The incident at %s has ended, after %s.", p.name, in.Length())
	case p.isObserved:
		event.Name = notify.IncidentBegan
		event.Text = fmt.Sprintf("%s is overloaded, since %s. Nobody is held back, because of mode observe.", p.name, decision.Moment(in.Began))
	default:
		event.Name = notify.IncidentBegan
		event.Text = fmt.Sprintf("%s is overloaded, since %s. botgate is holding back those who cause it.", p.name, decision.Moment(in.Began))
	}
	for _, flow := range in.Flows[:min(len(in.Flows), 3)] {
		event.Text += fmt.Sprintf("\n- %s from %s: %s a second, usually %s",
			notify.Quote(flow.URLs()), notify.Quote(flow.Family), decision.Rate(flow.Rate), decision.Rate(flow.Usual))
	}
	if !in.Ended.IsZero() && !p.isObserved {
		event.Text += "\n" + strings.Join(in.Faring(), "\n")
	}
	g.announce(event)
}

// announceInterrupted closes the incidents that were going on when Caddy stopped, or when a reload took protect away.
func (g *Gate) announceInterrupted() {
	for _, in := range g.pastIncidents(g.loads()) {
		if !in.IsCutShort {
			continue
		}
		in.IsCutShort = false
		g.memory.NoteIncident(in)
		text := "The incident at " + in.Site + " was ended by a restart or a change of the configuration. If the swarm goes on, protect begins a new one."
		g.announce(notify.Event{Name: notify.IncidentEnded, Site: in.Site, Text: text})
	}
}

// announceRefusal is rare, since the owner may well mean to refuse that crawler.
func (g *Gate) announceRefusal(v *Visit) {
	const every = 7 * 24 * time.Hour
	bot, rule := v.client.Bot.ID, v.ruling.name
	if !g.state.reported.dueEvery(every, bot+" "+rule, v.in.Time) {
		return
	}
	host := netaddr.CanonicalHost(v.in.Host)
	g.announce(notify.Event{
		Name: notify.SearchRefused,
		Bot:  bot,
		Text: fmt.Sprintf("The real %s was refused with %d on %s, by the rule %s. Search engines drop such URLs. Reference: %s",
			bot, v.ruling.status, notify.Quote(host), notify.Quote(rule), v.ref),
	})
}

func (g *Gate) announceSlowed(bot, host, rule string) {
	g.announce(notify.Event{
		Name: notify.SearchSlowed,
		Bot:  bot,
		Text: fmt.Sprintf("%s has been slowed on %s for over two hours, by the rule %s. After a day or two it may drop URLs.",
			bot, notify.Quote(host), notify.Quote(rule)),
	})
}
