package caddymodule

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/caddyserver/caddy/v2"

	"github.com/botgate/botgate/internal/cli"
	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/robots/siterobots"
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
		{Pattern: cli.StatusRoute, Handler: adminRoute(serveStatus)},
		{Pattern: cli.BrakesRoute, Handler: adminRoute(serveBrakes)},
		{Pattern: cli.PassesRoute, Handler: adminRoute(servePasses)},
		{Pattern: cli.RobotsRoute, Handler: adminRoute(serveRobots)},
	}
}

func adminRoute[T any](serve func(*App, *http.Request) (T, error)) caddy.AdminHandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		// Admin modules load before apps, so the app is looked up for each request.
		app, err := caddy.ActiveContext().AppIfConfigured(appName)
		if err != nil {
			return caddy.APIError{HTTPStatus: http.StatusNotFound, Err: errors.New("the running configuration does not use botgate")}
		}
		app.(*App).start()
		answer, err := serve(app.(*App), r)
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

func serveStatus(a *App, r *http.Request) (decision.Status, error) {
	if r.Method != http.MethodGet {
		return decision.Status{}, errMethod
	}
	status := a.gate.Status()
	if a.dashboard != nil {
		status.Today = new(a.dashboard.Today())
	}
	return status, nil
}

// serveBrakes answers with the brakes that are in force, were set, or were lifted.
func serveBrakes(a *App, r *http.Request) ([]decision.BrakeStatus, error) {
	if r.Method == http.MethodGet {
		return a.gate.Brakes(), nil
	}
	if r.Method != http.MethodPost && r.Method != http.MethodDelete {
		return nil, errMethod
	}
	var request cli.BrakeRequest
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, 64<<10))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return nil, fmt.Errorf(`%w; send a body such as {"who": ["ai"], "for": "2h"}`, err)
	}
	if r.Method == http.MethodDelete {
		return a.gate.Lift(request.Who, request.Host)
	}
	brake, err := a.gate.Brake(gate.BrakeOrder{Who: request.Who, Host: request.Host, For: time.Duration(request.For), Challenge: request.Challenge})
	return []decision.BrakeStatus{brake}, err
}

// servePasses revokes every pass and membership.
func servePasses(a *App, r *http.Request) (cli.Revoked, error) {
	if r.Method != http.MethodDelete {
		return cli.Revoked{}, errMethod
	}
	warnings, err := a.gate.RevokePasses()
	return cli.Revoked{Warnings: warnings}, err
}

// serveRobots fetches each site's robots.txt now, as a bot's request would make
// the gate do. A site that names no host is asked under the "host" and "scheme" parameters.
func serveRobots(a *App, r *http.Request) ([]cli.RobotsFetch, error) {
	if r.Method != http.MethodGet {
		return nil, errMethod
	}
	fetchesRobots := func(h placedHandler) bool { return h.RobotsFile == "" }
	sites := slices.DeleteFunc(a.sites(), func(s *site) bool { return !slices.ContainsFunc(s.handlers, fetchesRobots) })
	fetches := make([]cli.RobotsFetch, len(sites))
	var group errgroup.Group
	group.SetLimit(8)
	for i, s := range sites {
		group.Go(func() error {
			fetches[i] = s.fetchRobots(r.Context(), r.URL.Query())
			return nil
		})
	}
	err := group.Wait()
	return fetches, err
}

func (s *site) fetchRobots(ctx context.Context, query url.Values) cli.RobotsFetch {
	address := siterobots.Address{
		Host:  netaddr.CanonicalHost(cmp.Or(query.Get("host"), "localhost")),
		HTTPS: len(s.server.TLSConnPolicies) > 0 || trustsProxies(s.server), // behind a proxy, visitors almost always use it
	}
	if len(s.hosts) > 0 {
		address.Host = strings.ReplaceAll(s.hosts[0], "*", "www")
	} else if query.Has("scheme") {
		address.HTTPS = query.Get("scheme") == "https"
	}
	outermost := s.handlers[0].directive
	status, body := outermost.Robots().Check(ctx, address, origin{server: s.server})
	fetch := cli.RobotsFetch{RobotsStatus: status, Listen: s.server.Listen}
	if status.Problem == "" {
		fetch.Disagreements = outermost.Publisher().Disagreements(body, outermost.PublishRobots)
	}
	return fetch
}

var _ caddy.AdminRouter = adminAPI{}
