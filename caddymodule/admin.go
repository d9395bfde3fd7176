package caddymodule

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/botgate/botgate/internal/gate"
)

const (
	statusRoute = "/botgate/status"
	brakesRoute = "/botgate/brakes"
)

func init() {
	caddy.RegisterModule(adminAPI{})
}

// adminAPI adds botgate's routes to Caddy's admin API.
type adminAPI struct{}

// CaddyModule returns the Caddy module information.
func (adminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.botgate", New: func() caddy.Module { return new(adminAPI) }}
}

// Routes implements caddy.AdminRouter.
func (adminAPI) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{
		{Pattern: statusRoute, Handler: adminRoute(serveStatus)},
		{Pattern: brakesRoute, Handler: adminRoute(serveBrakes)},
	}
}

func adminRoute[T any](serve func(*gate.Gate, *http.Request) (T, error)) caddy.AdminHandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		// Admin modules load before apps, so the app is looked up for each request.
		app, err := caddy.ActiveContext().AppIfConfigured(appName)
		if err != nil {
			return caddy.APIError{HTTPStatus: http.StatusNotFound, Err: errors.New("the running configuration does not use botgate")}
		}
		answer, err := serve(app.(*App).gate, r)
		if errors.Is(err, errMethod) {
			return caddy.APIError{HTTPStatus: http.StatusMethodNotAllowed, Err: err}
		}
		if err != nil {
			return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: err}
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(answer)
	}
}

var errMethod = errors.New("method not allowed")

func serveStatus(g *gate.Gate, r *http.Request) (gate.Status, error) {
	if r.Method != http.MethodGet {
		return gate.Status{}, errMethod
	}
	return g.Status(), nil
}

// brakeRequest is the body that sets or lifts a brake.
type brakeRequest struct {
	Who  []string       `json:"who"`
	Host string         `json:"host,omitempty"`
	For  caddy.Duration `json:"for,omitempty"`
}

// serveBrakes answers with the brakes that are in force, were set, or were lifted.
func serveBrakes(g *gate.Gate, r *http.Request) ([]gate.BrakeStatus, error) {
	if r.Method == http.MethodGet {
		return g.Brakes(), nil
	}
	if r.Method != http.MethodPost && r.Method != http.MethodDelete {
		return nil, errMethod
	}
	var request brakeRequest
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, 64<<10))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return nil, fmt.Errorf(`%w; send a body such as {"who": ["ai"], "for": "2h"}`, err)
	}
	if r.Method == http.MethodDelete {
		return g.Lift(request.Who, request.Host)
	}
	brake, err := g.Brake(request.Who, request.Host, time.Duration(request.For))
	return []gate.BrakeStatus{brake}, err
}

var _ caddy.AdminRouter = adminAPI{}
