package overload

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/text/redact"
)

// This file sorts URLs into kinds, by a tree of their words: the host, the first
// segments of the path, and then the name and value of the first parameters. A word
// that seldom comes twice at its place, such as an article's title, becomes "*".

const (
	// maxKinds bounds the tree. Past it, a new URL counts as the longest kind that it begins with.
	maxKinds = 4096
	// maxFlows bounds the flows. Past it, a new one counts only as part of its family.
	maxFlows = 8192
	// The words after these are left out. Four segments reach /owner/repository/blame.
	maxSegments, maxParameters = 4, 4
	maxWordLength              = 40

	// A word gets a node once it has come twice among the last maxCandidates or so. Where there
	// are fewWords already, it needs moreVotes. No place has more than mostWords.
	maxCandidates, moreVotes = 16, 5
	fewWords, mostWords      = 24, 64

	// A kind is forgotten after a week without use, or an hour if it has had under commonUses.
	commonUses           = 8
	keepCommon, keepRare = 7 * 24 * time.Hour, time.Hour

	anyWord = "*"
)

// place says what part of a URL a word is.
type place uint8

const (
	host place = iota
	segment
	parameter
	value
)

type word struct {
	place place
	text  string
}

// kind is a node of the tree.
type kind struct {
	word
	parent   *kind
	children map[word]*kind
	// candidates counts the words that have no node yet.
	candidates map[word]candidate
	flows      []*flow

	uses     int
	lastUsed time.Time
	// pending counts the unfinished requests at or below this node.
	pending int
	// isReal means that the site has given more than a cheap 404 or redirect at or below it.
	isReal bool
	// networks are the first three that used it. What all three knew is no secret.
	networks  []uint64
	isRemoved bool
}

type candidate struct {
	votes int
	// firstClient's first repeat is no vote, since a client asks again after a challenge.
	firstClient uint64
	hasRepeated bool
}

type tree struct {
	root  kind
	size  int
	flows []*flow
}

// find returns a request's kind, which it adds if need be. Call release when the request is over.
func (t *tree) find(now time.Time, r *Request) *kind {
	k := &t.root
	for _, w := range wordsOf(r) {
		next := t.child(k, w, r.Client)
		if next == nil {
			break
		}
		k = next
		k.uses++
		k.pending++
		k.lastUsed = now
		if k.place == value && len(k.networks) < 3 && !slices.Contains(k.networks, r.Network) {
			k.networks = append(k.networks, r.Network)
		}
	}
	return k
}

func wordsOf(r *Request) []word {
	words := make([]word, 1, 8)
	words[0] = word{host, r.Host}
	path, query, _ := strings.Cut(r.URI, "?")
	for text := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if len(words) > maxSegments {
			words = append(words, word{segment, "…"})
			break
		}
		words = append(words, word{segment, plain(text)})
	}
	if query == "" {
		return words
	}
	const mostRead = 32
	pairs := strings.SplitN(query, "&", mostRead)
	slices.Sort(pairs)
	for _, pair := range pairs[:min(len(pairs), maxParameters)] {
		name, text, _ := strings.Cut(pair, "=")
		words = append(words, word{parameter, plain(name)}, word{value, plain(text)})
	}
	return words
}

// plain returns "*" for a word that is surely an id, a date or a secret.
func plain(text string) string {
	if len(text) > maxWordLength {
		return anyWord
	}
	if decoded, err := url.PathUnescape(text); err == nil {
		text = decoded
	}
	if strings.ContainsAny(text, "0123456789") || redact.IsSecret(text) {
		return anyWord
	}
	return text
}

// child returns nil if the tree is full.
func (t *tree) child(k *kind, w word, client uint64) *kind {
	if found := k.children[w]; found != nil {
		return found
	}
	w.text = strings.Clone(w.text) // or it would keep the whole URL in memory
	// The last quarter of the tree is left for "*", so that a flood of words cannot make all new URLs one kind.
	hasRoom := len(k.children) < mostWords && t.size < maxKinds*3/4 && len(w.text) <= netaddr.MaxHostLength
	if w.text != anyWord && (!hasRoom || len(k.children) > 0 && !k.vote(w, client)) {
		return t.child(k, word{w.place, anyWord}, client)
	}
	if t.size == maxKinds {
		return nil
	}
	if k.children == nil {
		k.children = map[word]*kind{}
	}
	t.size++
	delete(k.candidates, w)
	k.children[w] = &kind{word: w, parent: k}
	return k.children[w]
}

// vote reports whether a word has become common. It is the Misra-Gries count of frequent items.

func (k *kind) vote(w word, client uint64) bool {
	if k.candidates == nil {
		k.candidates = map[word]candidate{}
	}
	c, isCandidate := k.candidates[w]
	if isCandidate || len(k.candidates) < maxCandidates {
		switch {
		case !isCandidate:
			c = candidate{votes: 1, firstClient: client}
		case c.firstClient == client && !c.hasRepeated:
			c.hasRepeated = true
		default:
			c.votes++
		}
		k.candidates[w] = c
		return c.votes >= moreVotes || c.votes >= 2 && len(k.children) < fewWords
	}
	for other, c := range k.candidates {
		c.votes--
		k.candidates[other] = c
	}
	maps.DeleteFunc(k.candidates, func(_ word, c candidate) bool { return c.votes <= 0 })
	return false
}

// release ends a request. If that was for nothing real, it takes back the nodes that only such requests have made.
func (t *tree) release(k *kind, isReal bool) {
	for ; k.parent != nil; k = k.parent {
		k.pending--
		k.isReal = k.isReal || isReal
		if !k.isReal && k.pending == 0 && k.text != anyWord {
			t.remove(k)
		}
	}
}

func (t *tree) removeIf(k *kind, isUnwanted func(*kind) bool) {
	for _, child := range k.children {
		if isUnwanted(child) {
			t.remove(child)
		}
	}
}

func (t *tree) remove(k *kind) {
	if k.isRemoved {
		return
	}
	t.removeIf(k, func(*kind) bool { return true })
	for _, f := range slices.Clone(k.flows) {
		t.removeFlow(f)
	}
	k.isRemoved = true
	delete(k.parent.children, k.word)
	t.size--
}

// forget removes the kinds at or below k that are no longer used.
func (t *tree) forget(now time.Time, k *kind) {
	t.removeIf(k, func(child *kind) bool {
		unused := now.Sub(child.lastUsed)
		return child.pending == 0 && (unused > keepCommon || unused > keepRare && child.uses < commonUses)
	})
	for _, child := range k.children {
		t.forget(now, child)
	}
}

func (t *tree) flowOf(k *kind, family *family, sort Sort) *flow {
	for _, f := range k.flows {
		if f.family == family && f.sort == sort {
			return f
		}
	}
	if len(t.flows) == maxFlows {
		return &family.rest
	}
	f := &flow{kind: k, family: family, sort: sort, index: len(t.flows)}
	for _, other := range k.flows {
		if (other.sort == sort || other.sort == Page) && other.cost.samples > f.cost.samples {
			f.cost = other.cost // a URL costs about the same, whoever asks
			f.cost.samples = 1
		}
	}
	k.flows = append(k.flows, f)
	t.flows = append(t.flows, f)
	return f
}

func (t *tree) removeFlow(f *flow) {
	last := t.flows[len(t.flows)-1]
	last.index = f.index
	t.flows[f.index] = last
	t.flows = slices.Delete(t.flows, len(t.flows)-1, len(t.flows))
	f.kind.flows = slices.DeleteFunc(f.kind.flows, func(other *flow) bool { return other == f })
}

// describe returns a kind's host, and its URLs in the form /wiki/*?action=history.
func (k *kind) describe() (hostName, urls string) {
	if k.parent == nil {
		return anyWord, "/…"
	}
	if k.place == host {
		return k.text, "/"
	}
	hostName, urls = k.parent.describe()
	switch {
	case k.place == segment:
		return hostName, strings.TrimSuffix(urls, "/") + "/" + k.text
	case k.place == value && len(k.networks) < 3:
		return hostName, urls + "=" + anyWord
	case k.place == value:
		return hostName, urls + "=" + k.text
	case k.parent.place == value:
		return hostName, urls + "&" + k.text
	}
	return hostName, urls + "?" + k.text
}
