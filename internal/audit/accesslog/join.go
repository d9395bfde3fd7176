package accesslog

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/text/redact"
)

const (
	// joinWindow is how far apart the two lines of one request may be.
	joinWindow = 5 * time.Second
	// looseWindow is the same for lines that differ in their address, host or query.
	looseWindow = 2 * time.Second
	// maxHeldBytes bounds the lines that wait for their other half.
	maxHeldBytes = 2 << 20
	// A batch has about this many entries or bytes, whichever comes first.
	batchEntries = 1000
	batchBytes   = 1 << 20
	// maxCandidates bounds the decisions that are tried for one access line.
	maxCandidates = 64
)

// joiner makes one entry of a request's access line and its decision line. It
// holds the newest entries back, because their other half may still come.
type joiner struct {
	pending []Entry
	// heldBytes is the size of the entries that the last take left.
	heldBytes int
	joined    int
	// used returns batches, so that their memory serves again.
	used <-chan []Entry
}

// fill reads a batch of entries. It reports false at the end of the logs.
func (j *joiner) fill(m *merger) (bool, error) {
	// Reading at least as much as is held keeps the work linear.
	held := len(j.pending)
	for size := 0; len(j.pending)-held < batchEntries && size < batchBytes || size < j.heldBytes; {
		before := len(j.pending)
		var err error
		j.pending, err = m.appendNext(j.pending)
		if err != nil || len(j.pending) == before {
			return false, err
		}
		for i := before; i < len(j.pending); i++ {
			size += j.pending[i].size
		}
	}
	return true, nil
}

// take returns the entries that are complete. If no more will come, that is all of them.
func (j *joiner) take(more bool) []Entry {
	if j.hasDecision() {
		// A refusal fits only an access line with its status, so refusals choose first.
		j.join(true, isSameRequest)
		j.join(false, isSameRequest)
		// A filter or a proxy makes the two lines differ. That is believed once no exact line can come.
		last := j.pending[len(j.pending)-1].logged
		isLikely := func(access, decided *Entry) bool {
			return (!more || last.Sub(decided.logged) > joinWindow) && isSameAnswer(access, decided, looseWindow)
		}
		j.join(true, isLikely)
		j.join(false, isLikely)
	}
	end := len(j.pending)
	j.heldBytes = 0
	var newest *Entry
	if end > 0 {
		newest = &j.pending[end-1]
	}
	for more && end > 0 && j.heldBytes < maxHeldBytes && isNear(&j.pending[end-1], newest, joinWindow+looseWindow) {
		end--
		j.heldBytes += j.pending[end].size
	}

	var spare []Entry
	select {
	case spare = <-j.used:
	default:
	}
	batch := j.pending
	j.pending = spare[:0]
	j.pending = append(j.pending, batch[end:]...)
	return batch[:end]
}

func (j *joiner) hasDecision() bool {
	for i := range j.pending {
		if j.pending[i].DecisionOnly {
			return true
		}
	}
	return false
}

// request is what both lines of a request are sure to share.
type request struct{ method, path, userAgent string }

func requestOf(e *Entry) request {
	path, _, _ := strings.Cut(e.URI, "?")
	path = redact.Shape(path) // the decision log may have masked it
	if decoded, err := url.PathUnescape(path); err == nil {
		path = decoded // Caddy's query filter escapes the path anew.
	}
	return request{method: e.Method, path: path, userAgent: e.UserAgent}
}

// join gives access lines the decisions that stopped a request, or those that did not.
func (j *joiner) join(stopped bool, fits func(access, decided *Entry) bool) {
	waiting := map[request][]*Entry{}
	for i := range j.pending {
		if e := &j.pending[i]; e.DecisionOnly && e.Decision.Stopped() == stopped {
			waiting[requestOf(e)] = append(waiting[requestOf(e)], e)
		}
	}
	for i := range j.pending {
		access := &j.pending[i]
		if access.Decision != nil || access.DecisionOnly {
			continue
		}
		key := requestOf(access)
		candidates := waiting[key]
		if len(candidates) == 0 {
			continue
		}
		for len(candidates) > 0 && (candidates[0].Decision == nil || isTooOld(candidates[0], access)) {
			candidates = candidates[1:]
		}
		waiting[key] = candidates
		for _, candidate := range candidates[:min(len(candidates), maxCandidates)] {
			if candidate.Decision != nil && fits(access, candidate) {
				access.take(candidate)
				j.joined++
				break
			}
		}
	}
	j.pending = slices.DeleteFunc(j.pending, func(e Entry) bool { return e.DecisionOnly && e.Decision == nil })
}

// take moves a decision to its access line.
func (e *Entry) take(decided *Entry) {
	e.Decision = decided.Decision
	decided.Decision = nil
	e.Host = decided.Host
	if decided.Addr.IsValid() && decided.Addr != e.Addr { // The gate knew better who the client was.
		if endsInZeros(e.Addr) {
			e.Hops = netaddr.Hops{} // If that is masked too, it would seem to name another client.
		}
		e.Addr = decided.Addr
		e.Doubt = ""
		if e.Detail != nil {
			e.Detail.Resolved = true
		}
	}
}

func isNear(a, b *Entry, window time.Duration) bool { return a.logged.Sub(b.logged).Abs() <= window }

func isTooOld(decided, access *Entry) bool { return access.logged.Sub(decided.logged) > joinWindow }

func isSameRequest(access, decided *Entry) bool {
	sameClient := access.Addr == decided.Addr || access.Doubt != "" || decided.Doubt != "" ||
		endsInZeros(decided.Addr) || strings.Contains(access.Hops.Chain, decided.Addr.String())
	sameHost := access.Host == "" || netaddr.CanonicalHost(access.Host) == netaddr.CanonicalHost(decided.Host)
	return sameClient && sameHost && isSameAnswer(access, decided, joinWindow) && isSameURI(access.URI, decided.URI)
}

func isSameURI(sent, decided string) bool {
	return sent == decided || redact.IsMasked(decided) && redact.Shape(sent) == redact.Shape(decided)
}

func isSameAnswer(access, decided *Entry, window time.Duration) bool {
	sameStatus := decided.Status == 0 || access.Status == 0 || decided.Status == access.Status
	return sameStatus && isNear(access, decided, window)
}
