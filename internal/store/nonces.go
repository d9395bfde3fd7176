package store

import (
	"container/heap"
	"hash/maphash"
	"sync"
	"time"

	"github.com/botgate/botgate/verify"
)

// nonces gives each signer room of its own, so that none can push out another's.
// A known signer is in the catalogue; anyone can be a discovered one, so their
// number is limited. It is safe for concurrent use.
type nonces struct {
	seed maphash.Seed

	mu                sync.Mutex
	known, discovered map[string]*nonceSet
}

type nonceSet struct {
	seen   map[uint64]struct{}
	byAge  expiryHeap
	latest int64 // when the last of them expires
}

func (n *nonces) firstUse(at time.Time, nonce verify.Nonce, l limits) bool {
	now := at.UnixMilli()
	until := nonce.Until.UnixMilli()
	hash := maphash.String(n.seed, nonce.Value)
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.setOfLocked(now, nonce, l)
	if s == nil {
		return true // a replay would gain only the verdict "signed", which anyone can have
	}
	for len(s.byAge) > 0 && s.byAge[0].until < now {
		s.dropOldest()
	}
	if _, seen := s.seen[hash]; seen {
		return false
	}
	if len(s.byAge) >= l.nonces(nonce) {
		s.dropOldest()
	}
	s.seen[hash] = struct{}{}
	s.latest = max(s.latest, until)
	heap.Push(&s.byAge, expiring{hash: hash, until: until})
	return true
}

// setOfLocked returns the signer's nonces, or nil if there is no room for another signer.
func (n *nonces) setOfLocked(now int64, nonce verify.Nonce, l limits) *nonceSet {
	signers := n.discovered
	if nonce.Known {
		signers = n.known
	}
	if s, ok := signers[nonce.Signer]; ok {
		return s
	}
	for signer, s := range signers {
		if s.latest < now {
			delete(signers, signer)
		}
	}
	if nonce.Known || len(signers) < l.discoveredSigners {
		signers[nonce.Signer] = &nonceSet{seen: map[uint64]struct{}{}}
	}
	return signers[nonce.Signer]
}

func (s *nonceSet) dropOldest() { delete(s.seen, heap.Pop(&s.byAge).(expiring).hash) }

type expiring struct {
	hash  uint64
	until int64
}

type expiryHeap []expiring

func (h expiryHeap) Len() int           { return len(h) }
func (h expiryHeap) Less(i, j int) bool { return h[i].until < h[j].until }
func (h expiryHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *expiryHeap) Push(x any)        { *h = append(*h, x.(expiring)) }

func (h *expiryHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
