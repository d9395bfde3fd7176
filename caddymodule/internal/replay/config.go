// Package replay reduces a Caddy configuration to the part that decides requests,
// so that commands can run requests through it without a listener or an upstream.
package replay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/caddyserver/caddy/v2/caddyconfig"

	"github.com/botgate/botgate/internal/persist"
)

// defaultCaddyfile stands in where a command is given no configuration.
const defaultCaddyfile = ":80 {\n\tbotgate\n}\n"

// Status is the placeholder for the status of the stub that stands in for a site's own answer.
const Status = "botgate.replayed_status"

const appName = "botgate"

// Config is the part of a Caddy configuration that decides requests. Whatever
// has no field here, such as logs, storage, TLS and other apps, is left behind.
type Config struct {
	Apps struct {
		Botgate json.RawMessage `json:"botgate"`
		HTTP    struct {
			Servers map[string]*server `json:"servers"`
		} `json:"http"`
	} `json:"apps"`

	// AnswersChecks means that some site has botgate_forward_auth.
	AnswersChecks bool `json:"-"`
}

type server struct {
	Listen               []string          `json:"listen,omitempty"`
	Routes               []*route          `json:"routes,omitempty"`
	NamedRoutes          map[string]*route `json:"named_routes,omitempty"`
	ClientIPHeaders      []string          `json:"client_ip_headers,omitempty"`
	TrustedProxiesStrict int               `json:"trusted_proxies_strict,omitempty"`
	TrustedProxiesUnix   bool              `json:"trusted_proxies_unix,omitempty"`
	TrustedProxies       *struct {
		Source string          `json:"source"`
		Ranges json.RawMessage `json:"ranges,omitempty"`
	} `json:"trusted_proxies,omitempty"`
	AutomaticHTTPS struct {
		Disable bool `json:"disable"`
	} `json:"automatic_https"`
}

type route struct {
	Group    string            `json:"group,omitempty"`
	Match    json.RawMessage   `json:"match,omitempty"`
	Handle   []json.RawMessage `json:"handle,omitempty"`
	Terminal bool              `json:"terminal,omitempty"`

	// handlers describes what is in Handle.
	handlers []handler
}

// Read reads a Caddyfile or JSON configuration, or with "" the default.
func Read(path string) (*Config, error) {
	data, err := readAsJSON(path)
	if err != nil {
		return nil, err
	}
	config := new(Config)
	if err := json.Unmarshal(data, config); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	config.AnswersChecks = bytes.Contains(data, []byte(`"botgate_forward_auth"`))
	servers := config.Apps.HTTP.Servers
	maps.DeleteFunc(servers, func(_ string, s *server) bool { return s == nil })
	for _, server := range servers {
		server.isolate()
	}
	return config, nil
}

func readAsJSON(path string) ([]byte, error) {
	data := []byte(defaultCaddyfile)
	if path != "" {
		raw, err := persist.ReadFile(path)
		if err != nil {
			return nil, err
		}
		data = persist.DecodeText(raw)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, fmt.Errorf("%s is empty; name a Caddyfile or a JSON configuration", path)
	}
	if json.Valid(data) && bytes.Contains(data, []byte(`"`)) {
		return data, nil
	}
	adapted, _, err := caddyconfig.GetAdapter("caddyfile").Adapt(data, map[string]any{"filename": path})
	return adapted, err
}

// isolate takes out all that would reach beyond this process.
func (s *server) isolate() {
	s.AutomaticHTTPS.Disable = true
	if proxies := s.TrustedProxies; proxies != nil && proxies.Source != "static" && proxies.Source != appName {
		proxies.Source = "static" // other sources use the network
		proxies.Ranges = nil
	}
	s.Routes = stubResponders(s.Routes)
	stubResponders(slices.Collect(maps.Values(s.NamedRoutes)))
}

// stubHandler stands in for every handler that would answer a request.
const stubHandler = "static_response"

// handler is what a replay needs to know of a handler.
type handler struct {
	Handler        string          `json:"handler"`
	Source         string          `json:"source,omitempty"`
	Routes         []*route        `json:"routes,omitempty"`
	StatusCode     json.RawMessage `json:"status_code,omitempty"`
	PassThru       bool            `json:"pass_thru,omitempty"`
	HandleResponse json.RawMessage `json:"handle_response,omitempty"`
	Rewrite        json.RawMessage `json:"rewrite,omitempty"`
}

// stubResponders keeps the handlers that only shape a request for later matchers.
// One that would answer it becomes a stub, which still ends its way. The rest go.
func stubResponders(routes []*route) []*route {
	routes = slices.DeleteFunc(routes, func(r *route) bool { return r == nil })
	for _, route := range routes {
		all := route.Handle
		route.Handle = nil
		for _, raw := range all {
			route.addHandler(raw)
		}
	}
	return routes
}

func (r *route) addHandler(raw json.RawMessage) {
	var h handler
	_ = json.Unmarshal(raw, &h) // a field of another type is not one that we need
	switch h.Handler {
	case appName, "rewrite", "vars", "map", "headers", "invoke":
	case "subroute":
		h.Routes = stubResponders(h.Routes)
		raw = caddyconfig.JSON(h, nil)
	case "static_response", "error", "file_server", "reverse_proxy", "botgate_dashboard":
		isForwardAuth := h.HandleResponse != nil && h.Rewrite != nil
		if h.PassThru || isForwardAuth {
			return
		}
		h = handler{Handler: stubHandler, StatusCode: json.RawMessage(`"{` + Status + `}"`)}
		raw = caddyconfig.JSON(h, nil)
	default:
		return
	}
	r.Handle = append(r.Handle, raw)
	r.handlers = append(r.handlers, h)
}
