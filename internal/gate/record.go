package gate

import (
	"go.uber.org/zap/zapcore"

	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// The decision log's format version, and the message of each of its lines.
const (
	RecordVersion = 1
	RecordMessage = "decision"
)

// Record is a line of the decision log.
type Record struct {
	Version int `json:"v"`

	Host      string `json:"host,omitempty"`
	Method    string `json:"method,omitempty"`
	URI       string `json:"uri,omitempty"`
	ClientIP  string `json:"client_ip,omitempty"`
	UserAgent string `json:"user_agent,omitempty"`

	Bot            string `json:"bot,omitempty"`
	Operator       string `json:"operator,omitempty"`
	Class          string `json:"class,omitempty"`
	Purpose        string `json:"purpose,omitempty"`
	Verdict        string `json:"verdict,omitempty"`
	Proof          string `json:"proof,omitempty"`
	Reason         string `json:"reason,omitempty"`
	Signature      string `json:"signature,omitempty"`
	SignatureError string `json:"signature_error,omitempty"`
	Signer         string `json:"signer,omitempty"`
	Evidence       string `json:"evidence,omitempty"`

	Robots     string `json:"robots,omitempty"`
	RobotsRule string `json:"robots_rule,omitempty"`
	Action     Action `json:"action,omitempty"`
	Rule       string `json:"rule,omitempty"`
	Status     int    `json:"status,omitempty"`
	RetryAfter int    `json:"retry_after,omitempty"`
	Enforced   bool   `json:"enforced"`
}

// Record returns the visit's line.
func (v *Visit) Record() Record {
	id, d := &v.Identity, &v.Decision
	r := Record{
		Version: RecordVersion, Host: v.Host, Method: v.Method, URI: v.URI, ClientIP: v.clientIP(), UserAgent: v.UserAgent,
		Verdict: id.Verdict.String(), Proof: string(id.Proof), Reason: string(id.Reason), Evidence: id.Evidence,
		Signature: string(id.Signature), SignatureError: id.SignatureError, Signer: id.Signer,
		RobotsRule: v.Robots.Text,
		Action:     v.action(), Rule: d.Rule, Status: d.Status, RetryAfter: d.RetryAfter, Enforced: !d.Observed,
	}
	if bot := id.Bot; bot != nil {
		r.Bot, r.Operator, r.Class, r.Purpose = bot.ID, bot.Operator, string(bot.Class), string(bot.Purpose)
	}
	if v.Robots.Disallowed {
		r.Robots = "disallowed"
	} else if v.Robots.Known {
		r.Robots = "allowed"
	}
	return r
}

// Restore gives the visit what a line recorded. bot is the one that it names.
func (v *Visit) Restore(r *Record, bot *bots.Bot) {
	verdict, _ := verify.ParseVerdict(r.Verdict)
	v.Identity = verify.Identity{
		Bot: bot, Verdict: verdict, Proof: verify.Proof(r.Proof), Reason: verify.Reason(r.Reason), Evidence: r.Evidence,
		Signature: verify.SignatureStatus(r.Signature), SignatureError: r.SignatureError, Signer: r.Signer,
	}
	v.Robots = RobotsAnswer{Known: r.Robots != "", Result: robots.Result{Disallowed: r.Robots == "disallowed", Text: r.RobotsRule}}
	v.Decision = Decision{Rule: r.Rule, Observed: !r.Enforced, Status: r.Status, RetryAfter: r.RetryAfter}
	if r.Action == Deny || r.Action == Throttle {
		v.Decision.Action = r.Action
	}
}

// MarshalLogObject writes the visit's Record as encoding/json would, without reflection.
func (v *Visit) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	r := v.Record()
	enc.AddInt("v", r.Version)
	for _, field := range [...][2]string{
		{"host", r.Host}, {"method", r.Method}, {"uri", r.URI}, {"client_ip", r.ClientIP}, {"user_agent", r.UserAgent},
		{"bot", r.Bot}, {"operator", r.Operator}, {"class", r.Class}, {"purpose", r.Purpose},
		{"verdict", r.Verdict}, {"proof", r.Proof}, {"reason", r.Reason},
		{"signature", r.Signature}, {"signature_error", r.SignatureError}, {"signer", r.Signer}, {"evidence", r.Evidence},
		{"robots", r.Robots}, {"robots_rule", r.RobotsRule}, {"action", string(r.Action)}, {"rule", r.Rule},
	} {
		if field[1] != "" {
			enc.AddString(field[0], field[1])
		}
	}
	if r.Status != 0 {
		enc.AddInt("status", r.Status)
	}
	if r.RetryAfter != 0 {
		enc.AddInt("retry_after", r.RetryAfter)
	}
	enc.AddBool("enforced", r.Enforced)
	return nil
}
