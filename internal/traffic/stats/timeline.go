package stats

import (
	"cmp"
	"slices"
	"time"
)

const maxSteps = 120

// stepFactors lead from a minute to a week. Each step is a multiple of the one
// before, so that counts can be added up.
var stepFactors = []int64{5, 3, 4, 3, 2, 2, 2, 7}

// period is the time that a tally covers. Its length is not known in advance, so
// the steps in which requests are counted grow with it.
type period struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Step is in seconds, and 0 while the period is empty.
	Step int64 `json:"step"`
}

// cover extends the period to a time, and reports whether its step has grown.
func (p *period) cover(at time.Time) bool {
	switch {
	case p.Step == 0:
		*p = period{From: at, To: at, Step: 60}
		return false
	case at.Before(p.From):
		p.From = at
	case at.After(p.To):
		p.To = at
	}
	before := p.Step
	if p.To.Unix()-p.From.Unix() < maxSteps*p.Step {
		return false
	}
	p.Step = 60
	for level := 0; p.To.Unix()-p.From.Unix() >= maxSteps*p.Step; level++ {
		p.Step *= stepFactors[min(level, len(stepFactors)-1)]
	}
	return p.Step != before
}

// floor returns the start of the step that holds a Unix time.
func (p *period) floor(unix int64) int64 { return unix - (unix%p.Step+p.Step)%p.Step }

// values returns a count for each step of the period.
func (p *period) values(s series) []int {
	if p.Step == 0 {
		return []int{}
	}
	start := p.floor(p.From.Unix())
	values := make([]int, (p.To.Unix()-start)/p.Step+1)
	for _, point := range s {
		i := (point[0] - start) / p.Step
		values[min(max(i, 0), int64(len(values)-1))] += int(point[1])
	}
	return values
}

// series holds the start of a step and its count, for the steps that had requests, in order.
type series [][2]int64

func (s series) with(start, count int64) series {
	if last := len(s) - 1; last >= 0 && s[last][0] == start {
		s[last][1] += count
		return s
	}
	i, found := slices.BinarySearchFunc(s, start, func(point [2]int64, start int64) int {
		return cmp.Compare(point[0], start)
	})
	if !found {
		s = slices.Insert(s, i, [2]int64{start, 0})
	}
	s[i][1] += count
	return s
}

func (s series) plus(other series) series {
	for _, point := range other {
		s = s.with(point[0], point[1])
	}
	return s
}

// in returns the series in the steps of a period.
func (s series) in(p *period) series {
	var coarser series
	for _, point := range s {
		coarser = coarser.with(p.floor(point[0]), point[1])
	}
	return coarser
}
