package report

import (
	"fmt"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/verify"
)

// check is the state of something that the gate depends on.
type check struct {
	Name, State string
	// Warn means that it needs the owner's attention.
	Warn bool
}

// brakeCheck names a check that needs no banner, since "Now" shows it.
const brakeCheck = "Brake"

// health sums up a gate's status. What is in order takes one line, and each problem its own.
func health(status decision.Status) []check {
	checks := listChecks(status.Lists)
	add := func(name, state string, warn bool) {
		checks = append(checks, check{Name: name, State: state, Warn: warn})
	}
	for _, database := range status.Geo {
		add("Geo database", database.String(), database.Error != "" || !database.IsLoaded())
	}
	if status.GeoProblem != "" {
		add("Geo database", status.GeoProblem, true)
	}
	switch {
	case status.Store == nil:
		add("Store", "this node's memory", false)
	case status.Store.Up:
		add("Store", "shared, and in use", false)
	default:
		add("Store", "unavailable, so this node runs from memory: "+status.Store.Error, true)
	}

	if len(status.Brakes) == 0 {
		add("Brakes", "none in force", false)
	}
	for _, brake := range status.Brakes {
		add(brakeCheck, brake.String(), true)
	}
	for _, slowed := range status.Slowed {
		add("Being slowed", slowed.String(), true)
	}
	if status.Notify != nil {
		add("Notifications", status.Notify.String(), status.Notify.Error != "")
	}
	if status.Directives == 0 {
		add("Sites", "no site has the botgate directive, so no request is counted", true)
	}
	for _, file := range status.Robots {
		add("robots.txt", file.URL+": "+file.Problem, true)
	}
	if hop := status.UntrustedHop; hop != nil {
		const advice = " forwarded a crawler's request; if it is yours, add it to trusted_proxies"
		add("Untrusted hop", hop.Address.String()+advice, true)
	}
	if status.UserAgentHidden != nil {
		add("User-Agent", decision.UserAgentHidden+"; "+decision.UserAgentHiddenFix, true)
	}
	return checks
}

func listChecks(lists []verify.ListStatus) []check {
	if len(lists) == 0 {
		return []check{{Name: "Address lists", State: "none is switched on"}}
	}
	var problems []check
	for _, list := range lists {
		if !list.Current {
			problems = append(problems, check{Name: "List " + list.ID, State: decision.DescribeList(list), Warn: true})
		}
	}
	state := fmt.Sprintf("%d of %d are current", len(lists)-len(problems), len(lists))
	return append([]check{{Name: "Address lists", State: state, Warn: problems != nil}}, problems...)
}
