package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/botgate/botgate/internal/gate/catalogue"
)

var networkName = regexp.MustCompile(`^[a-z0-9_-]+$`)

// readNetwork reads a network line. Several lines with one name add up.
func (a *App) readNetwork(args []string) error {
	name := strings.ToLower(args[0])
	if a.Networks == nil {
		a.Networks = map[string][]string{}
	}
	a.Networks[name] = append(a.Networks[name], args[1:]...)
	return checkNetwork(name, args[1:])
}

func checkNetwork(name string, entries []string) error {
	if !networkName.MatchString(name) {
		return fmt.Errorf(`%q cannot name a network; use lower-case letters, digits, "-" and "_", as in "network office 192.0.2.0/24"`, name)
	}
	for _, entry := range entries {
		if err := cmp.Or(catalogue.CheckRange(entry), catalogue.CheckLocation(entry)); err != nil {
			return fmt.Errorf("network %s: %w", name, err)
		}
	}
	return nil
}

func checkedSource(location string) (string, error) {
	return location, catalogue.CheckLocation(location)
}

// checkNetworks repeats the Caddyfile's checks, for JSON.
func (a *App) checkNetworks() error {
	var errs []error
	for name, entries := range a.Networks {
		errs = append(errs, checkNetwork(name, entries))
	}
	for _, location := range a.Geo {
		errs = append(errs, catalogue.CheckLocation(location))
	}
	return errors.Join(errs...)
}
