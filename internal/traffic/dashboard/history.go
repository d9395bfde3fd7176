package dashboard

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/botgate/botgate/internal/traffic/stats"
)

// period is a choice of the page. It is shown in whole slices, so it is up to
// one slice shorter than its length.
type period struct {
	name          string
	length, slice time.Duration
}

var (
	hour    = period{name: "1h", length: time.Hour, slice: liveLength}
	day     = period{name: "24h", length: 24 * time.Hour, slice: time.Hour}
	week    = period{name: "7d", length: 7 * 24 * time.Hour, slice: 12 * time.Hour}
	periods = []period{hour, day, week}
)

// start returns that of the oldest slice that is shown.
func (p period) start(now time.Time) time.Time { return now.Truncate(p.slice).Add(p.slice - p.length) }

const (
	// maxPacked bounds a slice in memory. The periods have 50 slices, so all take 8 MiB.
	maxPacked = 160 << 10
	// maxUnpacked bounds the JSON of a slice, and so what it takes to read one.
	maxUnpacked = 1 << 20
)

// history holds the slices of each period, by its name.
type history map[string][]slice

// slice is the counts of one stretch of time.
type slice struct {
	Start time.Time `json:"start"`
	Tally packed    `json:"tally"`
}

// add adds a tally to the slice of each period that holds a time.
func (h history) add(at time.Time, tally *stats.Tally) {
	for _, p := range periods {
		h.addTo(p, at, tally)
	}
}

func (h history) addTo(p period, at time.Time, tally *stats.Tally) {
	start := at.Truncate(p.slice).UTC()
	i := slices.IndexFunc(h[p.name], func(s slice) bool { return s.Start.Equal(start) })
	if i < 0 {
		i = len(h[p.name])
		h[p.name] = append(h[p.name], slice{Start: start})
	}
	s := &h[p.name][i]
	sum := s.Tally.open()
	sum.Merge(tally, limits)
	s.Tally = pack(sum)
}

// expire drops the slices that no period shows any more. If the clock has gone
// back, the slices of its future stay, as long as there is room for them.
func (h history) expire(now time.Time) {
	for _, p := range periods {
		kept := slices.DeleteFunc(h[p.name], func(s slice) bool { return s.Start.Before(p.start(now)) })
		slices.SortFunc(kept, func(a, b slice) int { return a.Start.Compare(b.Start) })
		room := int(p.length / p.slice)
		h[p.name] = slices.Delete(kept, min(room, len(kept)), len(kept))
	}
}

// sum adds up a period's slices that begin between two times.
func (h history) sum(p period, from, to time.Time) *stats.Tally {
	sum := new(stats.Tally)
	sum.Cover(from)
	sum.Cover(to)
	for _, s := range h[p.name] {
		if !s.Start.Before(from) && !s.Start.After(to) {
			sum.Merge(s.Tally.open(), limits)
		}
	}
	return sum
}

// packed is a tally as gzipped JSON. It is never changed in place, and nil is the empty tally.
type packed []byte

// pack trims a tally until it fits. A flood costs its slice the rarer rows.
func pack(tally *stats.Tally) packed {
	for l := limits; ; {
		text, _ := json.Marshal(tally) // It holds only numbers, text and times of the last week.
		isSmallest := l.Totals == 1
		if len(text) <= maxUnpacked || isSmallest {
			var out bytes.Buffer
			packer := gzip.NewWriter(&out)
			_, _ = packer.Write(text) // into memory
			_ = packer.Close()
			if out.Len() <= maxPacked || isSmallest {
				return bytes.Clone(out.Bytes())
			}
		}
		// Totals are small and matter most, so they shrink last.
		if l.Rows > 6 {
			l.Rows /= 2
		} else {
			l.Totals /= 2
		}
		l.Addresses /= 2
		tally.Trim(l)
	}
}

func (p packed) unpack() (*stats.Tally, error) {
	tally := new(stats.Tally)
	if p == nil {
		return tally, nil
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(p))
	if err != nil {
		return tally, err
	}
	text, err := io.ReadAll(io.LimitReader(unpacker, 4*maxUnpacked))
	if err != nil {
		return tally, err
	}
	return tally, json.Unmarshal(text, tally)
}

// open is unpack for a slice in history, which pack made or UnmarshalJSON checked.
func (p packed) open() *stats.Tally {
	tally, _ := p.unpack()
	return tally
}

// UnmarshalJSON fails on a damaged slice, so that its file is set aside.
func (p *packed) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*[]byte)(p)); err != nil {
		return err
	}
	_, err := p.unpack()
	return err
}
