package gate

import (
	"go.uber.org/zap/zapcore"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// Record returns the visit's line.
func (v *Visit) Record() decision.Record {
	id, d := &v.Identity, &v.Decision
	r := decision.Record{
		Version: decision.Version, Host: v.Host, Method: v.Method, URI: v.URI, ClientIP: v.Addr, UserAgent: v.UserAgent,
		Verdict: id.Verdict.String(), Proof: string(id.Proof), Reason: string(id.Reason), Evidence: id.Evidence,
		Signature: string(id.Signature), SignatureError: id.SignatureError, Signer: id.Signer,
		RobotsRule: v.Robots.Text,
		Action:     v.action(), Rule: d.Rule, Status: d.Status, RetryAfter: d.RetryAfter, Enforced: !d.Observed,
	}
	r.Time = v.Time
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
func (v *Visit) Restore(r *decision.Record, bot *bots.Bot) {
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
		{"host", r.Host}, {"method", r.Method}, {"uri", r.URI}, {"client_ip", v.clientIP()}, {"user_agent", r.UserAgent},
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
