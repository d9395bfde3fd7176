// Package telemetry turns decision records into the decision log and into
// Prometheus metrics. Each is a decision.Sink.
package telemetry

import (
	"encoding/json"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/text/printable"
)

// Log writes each record as one line.
type Log struct{ logger *zap.Logger }

// NewLog reports whether anything would read the lines, too. That is asked once,
// because Caddy filters by a logger's name only after zap has done its own work.
func NewLog(logger *zap.Logger) (log Log, isOn bool) {
	return Log{logger: logger}, logger.Check(zap.InfoLevel, decision.Message) != nil
}

// Add implements decision.Sink.
func (l Log) Add(r *decision.Record) {
	if !r.Notable() {
		return
	}
	if entry := l.logger.Check(zap.InfoLevel, decision.Message); entry != nil {
		entry.Write(zap.Inline((*line)(r)))
	}
}

// line writes a record as encoding/json would, without reflection.
type line decision.Record

func (l *line) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	text := func(key, value string) {
		switch {
		case value == "":
		case printable.Is(value):
			enc.AddString(key, value)
		default: // zap leaves the likes of U+009B and U+202E as they are
			encoded, _ := json.Marshal(value) // a string always encodes
			_ = enc.AddReflected(key, json.RawMessage(printable.JSON(encoded)))
		}
	}
	enc.AddInt("v", l.Version)
	text("host", l.Host)
	text("method", l.Method)
	text("uri", (*decision.Record)(l).ShownURI())
	if l.ClientIP.IsValid() {
		text("client_ip", l.ClientIP.String())
	}
	text("user_agent", l.UserAgent)
	if l.ASN != 0 {
		enc.AddUint32("asn", l.ASN)
	}
	text("country", l.Country)
	text("bot", l.Bot)
	text("operator", l.Operator)
	text("class", l.Class)
	text("purpose", l.Purpose)
	text("verdict", l.Verdict)
	text("proof", l.Proof)
	text("reason", l.Reason)
	text("signature", l.Signature)
	text("signature_error", l.SignatureError)
	text("signer", l.Signer)
	text("evidence", l.Evidence)
	text("browser", l.Browser)
	text("signals", l.Signals)
	text("standing", l.Standing)
	text("doubt", l.Doubt)
	text("robots", l.Robots)
	text("robots_rule", l.RobotsRule)
	text("preference", l.Preference)
	text("action", string(l.Action))
	text("rule", l.Rule)
	text("kind", l.Kind)
	if l.Status != 0 {
		enc.AddInt("status", l.Status)
	}
	if l.RetryAfter != 0 {
		enc.AddInt("retry_after", l.RetryAfter)
	}
	text("ref", l.Ref)
	enc.AddBool("enforced", l.Enforced)
	return nil
}
