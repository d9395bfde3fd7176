package stats

import (
	"cmp"
	"encoding/json"
	"hash/maphash"
	"math/bits"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/botgate/botgate/verify"
)

// What rows are counted under once there is no room for their own host or bot.
const (
	OtherHosts = "(other hosts)"
	OtherBots  = "(other bots)"
)

// key names a row. Each table says what the parts mean, and leaves the rest empty.
type key struct {
	Host     string      `json:"host,omitempty"`
	Name     string      `json:"name,omitempty"`
	Detail   string      `json:"detail,omitempty"`
	Addr     netip.Addr  `json:"addr,omitzero"`
	Code     int32       `json:"number,omitempty"`
	Observed bool        `json:"observed,omitempty"`
	Search   searchProof `json:"search,omitempty"`
}

// A key's Code is one of these, by its table.
func (k key) verdict() verify.Verdict { return verify.Verdict(k.Code) }
func (k key) status() int             { return int(k.Code) }
func (k key) place() int              { return int(k.Code) }

// searchProof says how sure it is that a client is a search crawler.
type searchProof uint8

const (
	notSearch searchProof = iota
	searchInDoubt
	verifiedSearch
)

func (k *key) compare(other *key) int {
	if order := cmp.Or(strings.Compare(k.Name, other.Name), k.Addr.Compare(other.Addr)); order != 0 {
		return order
	}
	return cmp.Or(
		cmp.Compare(k.Code, other.Code),
		cmp.Compare(k.Detail, other.Detail),
		cmp.Compare(k.Host, other.Host),
		cmp.Compare(k.Search, other.Search),
		trueFirst(other.Observed, k.Observed),
	)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// value is what a table keeps beside each count.
type value[V any] interface {
	// plus returns the sum. It may reuse its receiver's memory, but never the other's.
	plus(other V) V
}

type row[V value[V]] struct {
	Key      key `json:"key"`
	Requests int `json:"requests"`
	Value    V   `json:"value,omitzero"`
}

func (r *row[V]) add(other *row[V]) {
	r.Requests += other.Requests
	r.Value = r.Value.plus(other.Value)
}

// table counts requests by key, and keeps the frequent keys. The zero table is empty.
//
// When it is full, the rarer half of its rows goes. From then on a key gets a row
// only when it comes a second time within a short while, so a flood of one-off
// keys allocates nothing and pushes nothing out. Rare rows can be undercounted.
type table[V value[V]] struct {
	// rows is by the hash of the key, which is quicker to look up than the key itself.
	rows map[uint64]*row[V]
	// seen holds the hashes of keys that came once. It is nil until the table has been full.
	seen []uint32
	// latest is the row that was counted last, or nil. Requests come in runs, so it often saves a look-up.
	latest *row[V]
}

// seed is random, so a client cannot make two keys share a hash.
var seed = maphash.MakeSeed()

func (k *key) hash() uint64 {
	small := uint64(uint32(k.Code))<<16 | uint64(k.Search)<<1
	if k.Observed {
		small |= 1
	}
	hash := hashText(k.Host)
	mix := func(part uint64) { hash = (bits.RotateLeft64(hash, 29) ^ part) * 0x9e3779b97f4a7c15 }
	mix(hashText(k.Name))
	mix(small)
	mix(hashText(k.Detail))
	if k.Addr.IsValid() {
		addr := k.Addr.As16()
		mix(maphash.Bytes(seed, addr[:]))
	}
	return hash
}

// hashText is quick for the many parts of keys that are empty.
func hashText(text string) uint64 {
	if text == "" {
		return 0
	}
	return maphash.String(seed, text)
}

// find returns a key's row, or nil.
func (t *table[V]) find(k key) *row[V] { return t.rows[k.hash()] }

// count counts a request, and returns its row, or nil if it has none. The rows
// that go to make room are handed to dropped, which may be nil.
func (t *table[V]) count(k key, limit int, dropped func(*row[V])) *row[V] {
	if t.latest != nil && t.latest.Key == k {
		t.latest.Requests++
		return t.latest
	}
	hash := k.hash()
	r := t.rows[hash]
	if r == nil {
		if len(t.rows) >= limit && t.seen == nil {
			t.seen = make([]uint32, 8*limit)
		}
		if t.seen != nil && k.Search != verifiedSearch && !t.seenBefore(hash) {
			return nil
		}
		if len(t.rows) >= limit {
			t.trim(limit/2, dropped)
		}
		r = t.row(k)
	}
	r.Requests++
	t.latest = r
	return r
}

func (t *table[V]) seenBefore(hash uint64) bool {
	slot := &t.seen[hash>>32%uint64(len(t.seen))]
	before := *slot
	*slot = uint32(hash)
	return before == *slot
}

// row returns a key's row, and makes it if need be, whatever the limit.
func (t *table[V]) row(k key) *row[V] {
	hash := k.hash()
	if r := t.rows[hash]; r != nil {
		return r
	}
	if t.rows == nil {
		t.rows = map[uint64]*row[V]{}
	}
	// The key's strings may be small parts of large ones.
	k.Host = strings.Clone(k.Host)
	k.Name = strings.Clone(k.Name)
	k.Detail = strings.Clone(k.Detail)
	r := &row[V]{Key: k}
	t.rows[hash] = r
	return r
}

func (t *table[V]) merge(other *table[V]) {
	for _, r := range other.rows {
		t.row(r.Key).add(r)
	}
}

// trim keeps verified search crawlers' rows, then the most frequent, up to limit.
// Among rows that are equally rare, chance decides.
func (t *table[V]) trim(limit int, dropped func(*row[V])) {
	if len(t.rows) <= limit {
		return
	}
	t.latest = nil
	type ranked struct {
		hash uint64
		rank int64
	}
	rows := make([]ranked, 0, len(t.rows))
	for hash, r := range t.rows {
		rank := int64(r.Requests)
		if r.Key.Search == verifiedSearch {
			rank += 1 << 62
		}
		rows = append(rows, ranked{hash: hash, rank: rank})
	}
	slices.SortFunc(rows, func(a, b ranked) int { return cmp.Compare(b.rank, a.rank) })
	for _, rare := range rows[limit:] {
		r := t.rows[rare.hash]
		delete(t.rows, rare.hash)
		if dropped != nil {
			dropped(r)
		}
	}
}

func byRequests[V value[V]](a, b *row[V]) int {
	if a.Requests != b.Requests {
		return cmp.Compare(b.Requests, a.Requests)
	}
	return a.Key.compare(&b.Key)
}

// of returns the rows of one host, or of all if host is "". The most frequent come first.
func (t *table[V]) of(host string) []*row[V] {
	var rows []*row[V]
	for _, r := range t.rows {
		if host == "" || r.Key.Host == host {
			rows = append(rows, r)
		}
	}
	slices.SortFunc(rows, byRequests)
	return rows
}

// acrossHosts adds up the rows that differ only in their host.
func acrossHosts[V value[V]](rows []*row[V]) []*row[V] {
	var sums table[V]
	for _, r := range rows {
		k := r.Key
		k.Host = ""
		sums.row(k).add(r)
	}
	return sums.of("")
}

func (t *table[V]) MarshalJSON() ([]byte, error) { return json.Marshal(t.of("")) }

func (t *table[V]) UnmarshalJSON(data []byte) error {
	var rows []row[V]
	if err := json.Unmarshal(data, &rows); err != nil {
		return err
	}
	for i := range rows {
		t.row(rows[i].Key).add(&rows[i])
	}
	return nil
}

// exactTable is a table that loses detail when it is full, but never a request.
//
// A row that finds no room in ByHost is counted in Rest, without its host. When
// Rest is full too, the row loses its Detail, and its Name unless it is a search
// crawler's. So the catalogue bounds how far Rest can pass its limit.
type exactTable[V value[V]] struct {
	ByHost table[V] `json:"by_host"`
	Rest   table[V] `json:"rest"`
}

func (t *exactTable[V]) count(k key, limit int) *row[V] {
	r := t.ByHost.count(k, limit, func(r *row[V]) { t.restRow(r.Key, limit).add(r) })
	if r == nil {
		r = t.restRow(k, limit)
		r.Requests++
	}
	return r
}

func (t *exactTable[V]) restRow(k key, limit int) *row[V] {
	k.Host = OtherHosts
	if len(t.Rest.rows) >= limit && t.Rest.find(k) == nil {
		k.Detail = ""
		if k.Search == notSearch && k.Name != "" {
			k.Name = OtherBots
		}
	}
	return t.Rest.row(k)
}

func (t *exactTable[V]) merge(other *exactTable[V]) {
	t.ByHost.merge(&other.ByHost)
	t.Rest.merge(&other.Rest)
}

func (t *exactTable[V]) trim(limit int) {
	rest := t.Rest.of("")
	t.Rest = table[V]{}
	move := func(r *row[V]) { t.restRow(r.Key, limit).add(r) }
	for _, r := range rest {
		move(r)
	}
	t.ByHost.trim(limit, move)
}

func (t *exactTable[V]) of(host string) []*row[V] {
	return append(t.ByHost.of(host), t.Rest.of(host)...)
}

// keep returns a copy of a client's text, cut to the length that is kept.
func keep(s string) string { return strings.Clone(clip(s)) }

// clip cuts a client's text to the length that is kept.
func clip(s string) string {
	const longest = 500
	if len(s) <= longest {
		return s
	}
	end := longest
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end]
}
