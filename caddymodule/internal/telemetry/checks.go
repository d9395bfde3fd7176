package telemetry

// CheckResult is what came of a proxy's check.
type CheckResult string

// The results.
const (
	CheckPassed CheckResult = "passed"
	// CheckAnswered means that the visitor got the gate's own answer, such as a refusal.
	CheckAnswered  CheckResult = "answered"
	CheckInvalid   CheckResult = "invalid"
	CheckUntrusted CheckResult = "untrusted"
)

// ExpectChecks starts the count of checks at zero, so that an alert can tell when none arrive.
func (c *Counters) ExpectChecks() {
	for _, result := range []CheckResult{CheckPassed, CheckAnswered, CheckInvalid, CheckUntrusted} {
		c.checks.WithLabelValues(string(result))
	}
}

// CountCheck counts one check.
func (c *Counters) CountCheck(result CheckResult) { c.checks.WithLabelValues(string(result)).Inc() }
