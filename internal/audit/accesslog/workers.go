package accesslog

import "runtime"

// maxSpareChunks is how many chunks all files together may parse ahead, beyond one each.
const maxSpareChunks = 8

// workers parse the chunks of all files, one worker on each core.
type workers struct {
	queue chan *chunk
	// spareChunks counts the chunks that files have read ahead, beyond one each.
	spareChunks int
}

func startWorkers() *workers {
	w := &workers{queue: make(chan *chunk, 2+maxSpareChunks)}
	for range runtime.GOMAXPROCS(0) {
		go w.work()
	}
	return w
}

func (w *workers) work() {
	for c := range w.queue {
		c.parse(c.guess)
		c.parsing.Done()
	}
}

// add has a chunk parsed. Call its await for the result.
func (w *workers) add(c *chunk) {
	c.parsing.Add(1)
	w.queue <- c
}

func (w *workers) stop() { close(w.queue) }
