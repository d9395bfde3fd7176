package stats

import "time"

const maxSteps = 120

// Each step is a multiple of the one before, so that counts can be merged.
var stepFactors = []int64{5, 3, 4, 3, 2, 4, 7} // from a minute to a week

// timeline counts requests over time without knowing the log's span in advance:
// whenever the span outgrows maxSteps, the steps get longer.
type timeline struct {
	from, to time.Time
	step     int64 // seconds
	level    int
	series   []*series
}

// series holds counts by the start of their step, in Unix seconds.
type series struct{ counts map[int64]int }

func (t *timeline) newSeries() *series {
	s := &series{map[int64]int{}}
	t.series = append(t.series, s)
	return s
}

// slot returns the step that holds a time, once the span has grown to include it.
func (t *timeline) slot(at time.Time) int64 {
	if t.step == 0 {
		t.from, t.to, t.step = at, at, 60
	}
	if at.Before(t.from) {
		t.from = at
	} else if at.After(t.to) {
		t.to = at
	}
	for t.to.Unix()-t.from.Unix() >= maxSteps*t.step {
		t.coarsen()
	}
	return t.floor(at.Unix())
}

func (t *timeline) floor(unix int64) int64 { return unix - (unix%t.step+t.step)%t.step }

func (t *timeline) coarsen() {
	t.step *= stepFactors[min(t.level, len(stepFactors)-1)]
	t.level++
	for _, s := range t.series {
		merged := map[int64]int{}
		for start, n := range s.counts {
			merged[t.floor(start)] += n
		}
		s.counts = merged
	}
}

func (t *timeline) values(s *series) []int {
	values := []int{}
	for start := t.start(); t.step > 0 && start <= t.to.Unix(); start += t.step {
		values = append(values, s.counts[start])
	}
	return values
}

func (t *timeline) start() int64 {
	if t.step == 0 {
		return 0
	}
	return t.floor(t.from.Unix())
}
