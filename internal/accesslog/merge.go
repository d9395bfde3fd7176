package accesslog

import (
	"slices"
	"time"
)

// merger gives the entries of several files in the order of time. Rotated logs
// follow one another, so it opens a file only when its turn comes.
type merger struct {
	// files holds every file, in the order in which they were named.
	files []*file
	// queue holds those that have entries left, the one with the oldest first.
	queue []*file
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

// next returns the oldest entry that is left, or false at the end.
func (m *merger) next(e *Entry) (bool, error) {
	for len(m.queue) > 0 {
		f := m.queue[0]
		if f.lines == nil {
			if err := f.open(); err != nil {
				return false, err
			}
		}
		found := len(f.ahead) > 0 // A file may have been emptied since add.
		if found {
			*e = f.ahead[0]
			f.ahead = f.ahead[1:]
		}
		if found && len(f.ahead) == 0 {
			if err := f.parseAhead(); err != nil {
				return false, err
			}
		}
		if len(f.ahead) == 0 {
			f.release()
			m.queue = m.queue[1:]
		} else {
			m.settle()
		}
		if found {
			return true, nil
		}
	}
	return false, nil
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
