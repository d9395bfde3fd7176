package challenge

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
)

// kind says what a token is for. It is signed, so one kind cannot stand in for another.
// It is also the format's version: a new format, or a new difficulty, takes new numbers.
type kind uint8

const (
	kindTicket kind = iota + 1
	kindPass
	_ // not to be used again
	kindReturn
	kindMember
)

// token is anything that we sign.
type token struct {
	kind   kind
	method Method // zero in a ticket
	// time is when a ticket was issued, or when any other token expires.
	time time.Time
	id   tokenID
}

// tokenID is eight random bytes, and then a hash of the network where the ticket was given.
type tokenID [16]byte

func newID(addr netip.Addr) (id tokenID) {
	rand.Read(id[:8]) // it never fails
	copy(id[8:], networkHash(addr))
	return id
}

func networkHash(addr netip.Addr) []byte {
	network := netaddr.Network(addr, 24, 48).As16()
	sum := sha256.Sum256(network[:])
	return sum[:8]
}

// isAway reports whether a token is used outside the network where its ticket was given.
func (id tokenID) isAway(addr netip.Addr) bool { return !bytes.Equal(id[8:], networkHash(addr)) }

// A token's text is these fields in base64url. The MAC also covers the host, the User-Agent
// and whatever else the token is about, such as a ticket's URI.
const (
	kindAt    = 0
	methodAt  = 1
	keyIDAt   = 2
	timeAt    = keyIDAt + 6 // Unix milliseconds
	idAt      = timeAt + 8
	macAt     = idAt + 16
	tokenSize = macAt + 16 // HMAC-SHA-256, cut to 128 bits

	tokenLength = tokenSize / 3 * 4
)

var encoding = base64.RawURLEncoding

// sign returns a token's text.
func (k *key) sign(t token, r *Request, uri string) string {
	var raw [tokenSize]byte
	raw[kindAt] = byte(t.kind)
	raw[methodAt] = byte(t.method)
	copy(raw[keyIDAt:], k.id[:])
	binary.BigEndian.PutUint64(raw[timeAt:], uint64(t.time.UnixMilli()))
	copy(raw[idAt:], t.id[:])
	copy(raw[macAt:], k.mac(raw[:macAt], r, uri))
	return encoding.EncodeToString(raw[:])
}

// open returns the token in text if we signed it for this host, User-Agent and URI. Otherwise it returns
// the zero token, which has no kind. It does not check the time.
func (k *Keys) open(text string, r *Request, uri string) token {
	if len(text) != tokenLength || !k.Ready() {
		return token{}
	}

	var raw [tokenSize]byte
	n, err := encoding.Decode(raw[:], []byte(text))
	if err != nil || n != tokenSize {
		return token{}
	}
	signer := k.find(keyID(raw[keyIDAt:timeAt]))
	if signer == nil || !hmac.Equal(signer.mac(raw[:macAt], r, uri), raw[macAt:]) {
		return token{}
	}
	return token{
		kind:   kind(raw[kindAt]),
		method: Method(raw[methodAt]),
		time:   time.UnixMilli(int64(binary.BigEndian.Uint64(raw[timeAt:]))),
		id:     tokenID(raw[idAt:macAt]),
	}
}

func (k *key) mac(fields []byte, r *Request, uri string) []byte {
	message := slices.Clone(fields)
	for _, text := range []string{hostName(r.Host), r.UserAgent, uri} {
		message = binary.BigEndian.AppendUint32(message, uint32(len(text)))
		message = append(message, text...)
	}
	mac := hmac.New(sha256.New, k.secret)
	mac.Write(message)
	return mac.Sum(nil)[:tokenSize-macAt]
}

// hostName drops the port. Browsers share cookies between ports, so two ports with
// passes of their own would keep replacing each other's.
func hostName(host string) string {
	if name, ok := strings.CutSuffix(strings.TrimRight(host, "0123456789"), ":"); ok {
		host = name
	}
	return strings.ToLower(host)
}
