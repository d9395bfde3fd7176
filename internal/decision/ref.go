package decision

import (
	"math/rand/v2"
	"strings"
)

// A reference names one refusal, on its page and in the log. People read it out
// and type it in, so it is in Crockford's base 32, which has no I, L, O or U.
const (
	refAlphabet = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
	refLength   = 8
)

// NewRef returns a random reference.
func NewRef() string {
	ref := make([]byte, refLength)
	for i := range ref {
		ref[i] = refAlphabet[rand.N(len(refAlphabet))] //nolint:gosec // it opens nothing
	}
	return string(ref)
}

var refMisreadings = strings.NewReplacer("O", "0", "I", "1", "L", "1", " ", "", "-", "")

// ParseRef reads a reference as a person may have copied it.
func ParseRef(text string) (ref string, ok bool) {
	ref = refMisreadings.Replace(strings.ToUpper(text))
	return ref, len(ref) == refLength && strings.Trim(ref, refAlphabet) == ""
}
