package accesslog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/botgate/botgate/internal/decision"
)

// parseDecision reads botgate's own decision log.
func parseDecision(p *parser, e *Entry) error {
	if !isNumber(p.members.get("v").Raw) || !p.members.has("verdict") {
		return errFormat
	}
	var line struct {
		decision.Record
		// ClientIP hides the record's field, because a log filter may have left something that is no address.
		ClientIP string `json:"client_ip"`
	}
	err := json.Unmarshal([]byte(p.text), &line)
	if line.Version > decision.Version {
		return fmt.Errorf("the decision log has format version %d; upgrade botgate to read it", line.Version)
	}
	if err != nil {
		// Its last fields say whether a refusal was real, so a part of it would mislead.
		return errors.New("the decision is cut off or damaged")
	}

	r := &line.Record
	*e = Entry{Host: r.Host, Method: r.Method, URI: r.URI, UserAgent: r.UserAgent, Decision: r, DecisionOnly: true}
	e.setClient(line.ClientIP)
	r.ClientIP = e.Addr
	if r.Enforced {
		e.Status = r.Status
	}
	return e.setCaddyTime(cmp.Or(p.members.text("ts"), p.members.text("time")))
}
