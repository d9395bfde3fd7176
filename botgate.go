// Package botgate is a Caddy module that proves which bot is knocking, holds it
// to robots.txt and a policy, slows crawlers safely, and logs every decision.
//
// Importing it adds the botgate directive, request matcher, global option and
// commands to Caddy:
//
//	xcaddy build --with github.com/botgate/botgate
package botgate

import _ "github.com/botgate/botgate/caddymodule" // registers itself
