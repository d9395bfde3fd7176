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

// checkSignatures verifies every signature, and returns the one with the highest rank.
func (v *Verifier) checkSignatures(ctx context.Context, r Request, claim *bots.Bot) (best signature) {
	for _, result := range v.signatures.Verify(ctx, r.Message, r.Time) {
		s := signature{Result: result, status: SignatureUnverified}
		switch {
		case s.Reason.Invalid():
			s.status = SignatureInvalid
		case s.Reason != "":
		case v.isReplay(r, result):
			s.Reason = webbotauth.Reason(Replayed)
			s.Err = errReplayed
			s.Digest = nil
		default:
			s.status = SignatureValid
		}
		if v.rank(s, claim) > v.rank(best, claim) {
			best = s
		}
	}
	return best
}

func (v *Verifier) isReplay(r Request, valid webbotauth.Result) bool {
	firstUse := v.config.Signatures.FirstUse
	if firstUse == nil || valid.Nonce == "" {
		return false
	}
	return !firstUse(r.Time, Nonce{
		Signer: valid.Signer,
		Known:  v.keys.knows(valid.Signer),
		Value:  valid.KeyID + " " + valid.Nonce,
		Until:  valid.ValidUntil,
	})
}

// rank orders signatures by how much they prove. A proxy may add a signature of
// its own. That one must not hide the bot's, nor make the bot an impostor if it is broken.
func (v *Verifier) rank(s signature, claim *bots.Bot) int {
	signerBot := v.config.Catalogue.BySigner(s.Signer)
	switch {
	case s.status == "":
		return 0
	case s.status == SignatureInvalid:
		return 1
	case s.Signer == "": // no key was found
		return 2
	case s.status == SignatureUnverified: // a replay
		return 3
	case !v.keys.knows(s.Signer):
		return 4
	case signerBot == nil: // only a rule or a key file names it
		return 5
	case signerBot != claim:
		return 6
	}
	return 7
}
