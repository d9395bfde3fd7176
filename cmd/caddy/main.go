// Command caddy is standard Caddy with botgate built in.
package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/botgate/botgate"
)

func main() {
	caddycmd.Main()
}
