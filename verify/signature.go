package verify

import (
	"context"
	"errors"
	"fmt"

	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// signature is the one signature of a request that counts. The zero value is none.
type signature struct {
	webbotauth.Result
	status SignatureStatus
}

func (s signature) describe() string { return fmt.Sprintf("%s: %.200s", s.Reason, s.Err) }

var errReplayed = errors.New("the nonce has been used before")

// checkSignatures verifies every signature, and returns the one that says most.
func (v *Verifier) checkSignatures(ctx context.Context, r Request, claim *bots.Bot) (best signature) {
	for _, result := range v.signatures.Verify(ctx, r.Message, r.Time) {
		s := signature{result, SignatureUnverified}
		switch {
		case s.Reason.Invalid():
			s.status = SignatureInvalid
		case s.Reason != "":
		case v.isReplay(r, result):
			s.Reason, s.Err, s.Digest = webbotauth.Reason(Replayed), errReplayed, nil
		default:
			s.status = SignatureValid
		}
		if v.weight(s, claim) > v.weight(best, claim) {
			best = s
		}
	}
	return best
}

func (v *Verifier) isReplay(r Request, valid webbotauth.Result) bool {
	firstUse := v.config.Signatures.FirstUse
	return firstUse != nil && valid.Nonce != "" &&
		!firstUse(r.Time, Nonce{valid.Signer, v.keys.knows(valid.Signer), valid.KeyID + " " + valid.Nonce, valid.ValidUntil})
}

// weight ranks signatures, so that one added on the way neither hides the
// bot's own nor, by being broken, makes the bot an impostor.
func (v *Verifier) weight(s signature, claim *bots.Bot) int {
	signerBot := v.config.Catalogue.BySigner(s.Signer)
	switch {
	case s.status == "":
		return 0
	case s.status == SignatureInvalid:
		return 1
	case s.Signer == "":
		return 2
	case s.status == SignatureUnverified:
		return 3
	case !v.keys.knows(s.Signer):
		return 4
	case signerBot == nil:
		return 5
	case signerBot != claim:
		return 6
	}
	return 7
}

// KnowSigner has keys fetched for a signer that a rule names, even without
// DiscoverAny. Call it before the first request.
func (v *Verifier) KnowSigner(signer string) { v.keys.known[signer] = true }
