package challenge

import (
	"crypto/hmac"
	"encoding/base64"
	"encoding/binary"
	"hash"
	"strings"
	"sync/atomic"
	"time"
)

// kind says what a token is for. It is signed, so one kind cannot stand in for another.
// It is also the format's version: a new format, or a new difficulty, takes new numbers.
type kind uint8

const (
	kindTicket kind = iota + 1
	kindPass
	kindGrant
)

// token is a ticket, a pass or a grant.
type token struct {
	kind   kind
	method Method // zero in a ticket
	// time is when a ticket was issued, or when a pass or grant expires.
	time time.Time
	id   [16]byte
}

// A token's text is these fields in base64url. The MAC also covers the host, the User-Agent
// and, except in a pass, the URI.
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
	mac := k.mac(raw[:macAt], r, uri)
	copy(raw[macAt:], mac[:])
	return encoding.EncodeToString(raw[:])
}

// open returns the token in text if we signed it for this host, User-Agent and URI. Otherwise it returns
// the zero token, which has no kind. It does not check the time.
func (k *Keys) open(text string, r *Request, uri string) token {
	if len(text) != tokenLength {
		return token{}
	}
	var source [tokenLength]byte // a copy on the stack saves an allocation
	copy(source[:], text)
	var raw [tokenSize]byte
	n, err := encoding.Decode(raw[:], source[:])
	if err != nil || n != tokenSize {
		return token{}
	}
	signer := k.find(keyID(raw[keyIDAt:timeAt]))
	if signer == nil {
		return token{}
	}
	if !signer.verifies(&raw, r, uri) {
		return token{}
	}
	return token{
		kind:   kind(raw[kindAt]),
		method: Method(raw[methodAt]),
		time:   time.UnixMilli(int64(binary.BigEndian.Uint64(raw[timeAt:]))),
		id:     [16]byte(raw[idAt:macAt]),
	}
}

// goodPass is a pass that has verified, and what it was sent with.
type goodPass struct {
	raw             [tokenSize]byte
	host, userAgent string
}

// recentPasses spares the MAC for a pass that has just verified, since a page's images and scripts
// all bring the same one. A pass's place is the first byte of its id, and the newer pass keeps it.
type recentPasses [256]atomic.Pointer[goodPass]

// verifies reports whether a token's MAC is right.
func (k *key) verifies(raw *[tokenSize]byte, r *Request, uri string) bool {
	const mostKept = 1024 // bytes of host and User-Agent
	place := &k.recent[raw[idAt]]
	good := place.Load()
	if uri == "" && good != nil && good.host == r.Host && good.userAgent == r.UserAgent && hmac.Equal(good.raw[:], raw[:]) {
		return true
	}
	mac := k.mac(raw[:macAt], r, uri)
	if !hmac.Equal(mac[:], raw[macAt:]) {
		return false
	}
	if uri == "" && len(r.Host)+len(r.UserAgent) <= mostKept {
		place.Store(&goodPass{raw: *raw, host: strings.Clone(r.Host), userAgent: strings.Clone(r.UserAgent)})
	}
	return true
}

// hasher is an HMAC and its buffer. They are pooled, because making one costs more than using it.
type hasher struct {
	hmac   hash.Hash
	buffer [512]byte
}

func (k *key) mac(fields []byte, r *Request, uri string) [tokenSize - macAt]byte {
	h := k.hashers.Get().(*hasher)
	defer k.hashers.Put(h)

	message := append(h.buffer[:0], fields...)
	for _, text := range [...]string{hostName(r.Host), r.UserAgent, uri} {
		message = binary.BigEndian.AppendUint32(message, uint32(len(text)))
		message = append(message, text...)
	}
	h.hmac.Reset()
	h.hmac.Write(message)
	return [tokenSize - macAt]byte(h.hmac.Sum(h.buffer[:0]))
}

// hostName drops the port. Browsers share cookies between ports, so two ports with
// passes of their own would keep replacing each other's.
func hostName(host string) string {
	if name, ok := strings.CutSuffix(strings.TrimRight(host, "0123456789"), ":"); ok {
		host = name
	}
	return strings.ToLower(host)
}
