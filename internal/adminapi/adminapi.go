// Package adminapi holds what the commands and the server's admin routes must agree on.
package adminapi

import (
	"github.com/caddyserver/caddy/v2"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/siterobots"
)

// The routes that botgate adds to Caddy's admin API.
const (
	StatusRoute = "/botgate/status"
	BrakesRoute = "/botgate/brakes"
	RobotsRoute = "/botgate/robots"
)

// BrakeRequest is the body that sets or lifts a brake.
type BrakeRequest struct {
	Who  []string       `json:"who"`
	Host string         `json:"host,omitempty"`
	For  caddy.Duration `json:"for,omitempty"`
}

// Status is the answer of StatusRoute.
type Status struct {
	gate.Status
	// Today is nil unless a site has the dashboard, which does the counting.
	Today *Totals `json:"today,omitempty"`
}

// Totals counts this node's requests since midnight UTC.
type Totals struct {
	Requests   int `json:"requests"`
	Bots       int `json:"bots"`
	Impostors  int `json:"impostors"`
	Denied     int `json:"denied"`
	Throttled  int `json:"throttled"`
	Challenged int `json:"challenged"`
	// SearchRefusals counts refusals of search crawlers, verified or in doubt.
	SearchRefusals int `json:"search_refusals"`
}

// RobotsFetch is one site's part of the answer of RobotsRoute.
type RobotsFetch struct {
	siterobots.Status
	// Disagreements are those between the file and the site's rules.
	Disagreements []string `json:"disagreements,omitempty"`
}
