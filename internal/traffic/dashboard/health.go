package dashboard

import (
	"fmt"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/traffic/report"
	"github.com/botgate/botgate/verify"
)

// Health sums up a gate's status. What is in order takes one line, and each problem its own.
func Health(status decision.Status) []report.Check {
	checks := listChecks(status.Lists)
	add := func(name, state string, warn bool) {
		checks = append(checks, report.Check{Name: name, State: state, Warn: warn})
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
		add("Brake", brake.String(), true)
	}
	for _, slowed := range status.Slowed {
		add("Being slowed", fmt.Sprintf("%s on %s, for %s", slowed.Bot, slowed.Host, slowed.Length().Round(time.Second)), true)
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

func listChecks(lists []verify.ListStatus) []report.Check {
	if len(lists) == 0 {
		return []report.Check{{Name: "Address lists", State: "none is switched on"}}
	}
	var problems []report.Check
	for _, list := range lists {
		if !list.Current {
			problems = append(problems, report.Check{Name: "List " + list.ID, State: decision.DescribeList(list), Warn: true})
		}
	}
	state := fmt.Sprintf("%d of %d are current", len(lists)-len(problems), len(lists))
	return append([]report.Check{{Name: "Address lists", State: state, Warn: problems != nil}}, problems...)
}
