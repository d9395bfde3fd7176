package cli

import (
	"github.com/caddyserver/caddy/v2"

	"github.com/botgate/botgate/internal/decision"
)

// The routes that botgate adds to Caddy's admin API.
const (
	StatusRoute = "/botgate/status"
	BrakesRoute = "/botgate/brakes"
	RobotsRoute = "/botgate/robots"
	PassesRoute = "/botgate/passes" //nolint:gosec // it is no password
)

// Revoked is the answer of PassesRoute. Its warnings say where the revocation has not reached.
type Revoked struct {
	Warnings []string `json:"warnings,omitempty"`
}

// BrakeRequest is the body that sets or lifts a brake.
type BrakeRequest struct {
	Who  []string       `json:"who"`
	Host string         `json:"host,omitempty"`
	For  caddy.Duration `json:"for,omitempty"`
	// Challenge has the brake challenge, in place of answering 503.
	Challenge bool `json:"challenge,omitempty"`
}

// RobotsFetch is one site's part of the answer of RobotsRoute.
type RobotsFetch struct {
	decision.RobotsStatus
	// Listen tells apart the sites that have one name on several ports.
	Listen []string `json:"listen"`
	// Disagreements are those between the file and the site's rules.
	Disagreements []string `json:"disagreements,omitempty"`
}
