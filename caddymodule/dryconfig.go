package caddymodule

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/caddyserver/caddy/v2/caddyconfig"

	"github.com/botgate/botgate/internal/textfile"
)

// defaultCaddyfile stands in where a command is given no configuration.
const defaultCaddyfile = ":80 {\n\tbotgate\n}\n"

// dryConfig is the part of a Caddy configuration that decides requests. Whatever
// has no field here, such as logs, storage, TLS and other apps, is left behind.
type dryConfig struct {
	Apps struct {
		Botgate App `json:"botgate"`
		HTTP    struct {
			Servers map[string]*dryServer `json:"servers"`
		} `json:"http"`
	} `json:"apps"`
}

type dryServer struct {
	Listen               []string             `json:"listen,omitempty"`
	Routes               []*dryRoute          `json:"routes,omitempty"`
	NamedRoutes          map[string]*dryRoute `json:"named_routes,omitempty"`
	ClientIPHeaders      []string             `json:"client_ip_headers,omitempty"`
	TrustedProxiesStrict int                  `json:"trusted_proxies_strict,omitempty"`
	TrustedProxiesUnix   bool                 `json:"trusted_proxies_unix,omitempty"`
	TrustedProxies       *struct {
		Source string          `json:"source"`
		Ranges json.RawMessage `json:"ranges,omitempty"`
	} `json:"trusted_proxies,omitempty"`
	AutomaticHTTPS struct {
		Disable bool `json:"disable"`
	} `json:"automatic_https"`
}

type dryRoute struct {
	Group    string            `json:"group,omitempty"`
	Match    json.RawMessage   `json:"match,omitempty"`
	Handle   []json.RawMessage `json:"handle,omitempty"`
	Terminal bool              `json:"terminal,omitempty"`
}

// readDryConfig reads a Caddyfile or JSON configuration, or with "" the default.
func readDryConfig(path string) (*dryConfig, error) {
	data := []byte(defaultCaddyfile)
	var err error
	if path != "" {
		if data, err = textfile.Read(path); err != nil {
			return nil, err
		}
		if data = textfile.Decode(data); len(bytes.TrimSpace(data)) == 0 {
			return nil, fmt.Errorf("%s is empty; name a Caddyfile or a JSON configuration", path)
		}
	}
	if !json.Valid(data) || !bytes.Contains(data, []byte(`"`)) {
		if data, _, err = caddyconfig.GetAdapter("caddyfile").Adapt(data, map[string]any{"filename": path}); err != nil {
			return nil, err
		}
	}
	config := new(dryConfig)
	if err := json.Unmarshal(data, config); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for name, server := range config.Apps.HTTP.Servers {
		if server == nil {
			delete(config.Apps.HTTP.Servers, name)
			continue
		}
		server.AutomaticHTTPS.Disable = true
		if proxies := server.TrustedProxies; proxies != nil && proxies.Source != "static" {
			proxies.Source, proxies.Ranges = "static", nil // other sources use the network
		}
		for _, route := range slices.AppendSeq(slices.Clone(server.Routes), maps.Values(server.NamedRoutes)) {
			route.disarm()
		}
	}
	return config, nil
}

// dryHandler is what disarm needs to know of a handler.
type dryHandler struct {
	Handler        string          `json:"handler"`
	Routes         []*dryRoute     `json:"routes,omitempty"`
	PassThru       bool            `json:"pass_thru,omitempty"`
	HandleResponse json.RawMessage `json:"handle_response,omitempty"`
	Rewrite        json.RawMessage `json:"rewrite,omitempty"`
}

// disarm keeps the handlers that only shape a request for later matchers. One
// that would answer it becomes a stub, which still ends its way; the rest go.
func (r *dryRoute) disarm() {
	if r == nil {
		return
	}
	var kept []json.RawMessage
	for _, raw := range r.Handle {
		var h dryHandler
		_ = json.Unmarshal(raw, &h) // a field of another type is not one that we need
		isForwardAuth := h.HandleResponse != nil && h.Rewrite != nil
		switch h.Handler {
		case appName, "rewrite", "vars", "map", "headers", "invoke":
			kept = append(kept, raw)
		case "subroute":
			for _, route := range h.Routes {
				route.disarm()
			}
			kept = append(kept, caddyconfig.JSON(h, nil))
		case "static_response", "error", "file_server", "reverse_proxy":
			if !h.PassThru && !isForwardAuth {
				kept = append(kept, caddyconfig.JSON(dryHandler{Handler: "static_response"}, nil))
			}
		}
	}
	r.Handle = kept
}
