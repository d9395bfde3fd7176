package caddymodule

import (
	"context"
	"fmt"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/gate/notify"
)

// connectReceivers has the gate tell its events to Caddy's events app, and to the URL of notify.
func (a *App) connectReceivers(config *gate.Config) error {
	events, err := a.ctx.App("events")
	if err != nil {
		return err
	}
	config.Events = func(_ context.Context, event notify.Event) error {
		events.(*caddyevents.App).Emit(a.ctx, event.Name, map[string]any{"text": event.Text, "site": event.Site, "bot": event.Bot})
		return nil
	}
	if a.Notify == "" {
		return nil
	}

	address, err := caddy.NewReplacer().ReplaceOrErr(a.Notify, true, true)
	if err == nil {
		config.Webhook, err = notify.Webhook(address)
	}
	if err != nil {
		return at(a.Positions["notify:"], fmt.Errorf("notify: %w", err))
	}
	return nil
}
