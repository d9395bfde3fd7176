package accesslog

import (
	"slices"
	"time"
)

// maxOpenFiles bounds the files that are merged at once, and so the memory that they take.
const maxOpenFiles = 128

// merger gives the entries of several files in the order of time. Rotated logs
// follow one another, so it opens a file only when its turn comes.
type merger struct {
	// files holds every file, in the order in which they were named.
	files []*file
	// queue holds those that have entries left, the one with the oldest first.
	queue []*file

	// open counts the files that have had their turn, and have not ended.
	open int
	// postponed holds those whose turn came while there was no room. late counts all that there have been.
	postponed []*file
	late      int
}

// add looks at the start of a file, to learn when its turn comes.
func (m *merger) add(f *file) error {
	m.files = append(m.files, f)
	if err := f.open(); err != nil {
		return err
	}
	if len(f.ahead) == 0 {
		f.release()
		return nil
	}
	f.start = f.ahead[0].logged
	if f.Reopens {
		f.release()
	}
	m.queue = slices.Insert(m.queue, 0, f)
	m.settle()
	return nil
}

// appendNext appends the oldest entries that are left: at least one, unless the logs have ended.
func (m *merger) appendNext(entries []Entry) ([]Entry, error) {
	for before := len(entries); len(entries) == before && len(m.queue) > 0; {
		f := m.queue[0]
		if f.lines == nil && m.open == maxOpenFiles {
			m.postponed = append(m.postponed, f)
			m.late++
			m.queue = m.queue[1:]
			continue
		}
		if f.lines == nil {
			m.open++
			if err := f.open(); err != nil {
				return entries, err
			}
		}
		n := m.runLength() // It is 0 if the file has been emptied since add.
		entries = append(entries, f.ahead[:n]...)
		f.ahead = f.ahead[n:]
		if n > 0 && len(f.ahead) == 0 {
			if err := f.parseAhead(); err != nil {
				return entries, err
			}
		}
		if len(f.ahead) == 0 {
			m.endFirst()
		} else {
			m.settle()
		}
	}
	return entries, nil
}

// endFirst closes the first file of the queue, and gives its room to one that was postponed.
func (m *merger) endFirst() {
	ended := m.queue[0]
	ended.release()
	if ended.Reopens {
		m.open--
	}
	if !ended.Reopens || len(m.postponed) == 0 {
		m.queue = m.queue[1:]
		return
	}
	m.queue[0] = m.postponed[0] // it began before all that are still to open
	m.postponed = m.postponed[1:]
}

// runLength returns how many of the first file's parsed entries come before those of every other file.
func (m *merger) runLength() int {
	ahead := m.queue[0].ahead
	if len(m.queue) == 1 {
		return len(ahead)
	}
	next := m.queue[1].nextTime()
	n := min(1, len(ahead))
	for n < len(ahead) && ahead[n].logged.Before(next) {
		n++
	}
	return n
}

// settle moves the first file of the queue back to its place. Of two files with
// the same time, the one that began earlier goes first.
func (m *merger) settle() {
	f := m.queue[0]
	place, _ := slices.BinarySearchFunc(m.queue[1:], f, func(a, b *file) int {
		if order := a.nextTime().Compare(b.nextTime()); order != 0 {
			return order
		}
		return a.start.Compare(b.start)
	})
	copy(m.queue, m.queue[1:place+1])
	m.queue[place] = f
}

func (f *file) nextTime() time.Time {
	if len(f.ahead) == 0 {
		return f.start
	}
	return f.ahead[0].logged
}

func (m *merger) release() {
	for _, f := range m.files {
		f.release()
	}
}
