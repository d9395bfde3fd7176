package audit

import (
	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// Records reach the counter in small batches, which stay in the CPU's cache. There
// are enough of those that it seldom runs out of work.
const (
	batchRecords = 250
	batches      = 8
)

// counting runs a counter on a goroutine of its own, because that is the slowest
// of the steps that must keep the log's order.
type counting struct {
	// A batch is taken from empty, filled, sent to full, counted, and put back.
	empty, full chan []decision.Record
	filling     []decision.Record
	done        chan struct{}
}

func startCounting(counter *stats.Counter) *counting {
	c := &counting{
		empty: make(chan []decision.Record, batches),
		full:  make(chan []decision.Record, batches),
		done:  make(chan struct{}),
	}
	for range batches {
		c.empty <- make([]decision.Record, 0, batchRecords)
	}
	c.filling = <-c.empty
	go func() {
		defer close(c.done)
		for records := range c.full {
			for i := range records {
				counter.Add(&records[i])
			}
			c.empty <- records[:0]
		}
	}()
	return c
}

// next returns a record to overwrite, which is counted some time after the next call.
func (c *counting) next() *decision.Record {
	if len(c.filling) == batchRecords {
		c.full <- c.filling
		c.filling = <-c.empty
	}
	last := len(c.filling)
	c.filling = c.filling[:last+1]
	return &c.filling[last]
}

// finish returns when every record has been counted.
func (c *counting) finish() {
	c.full <- c.filling
	close(c.full)
	<-c.done
}
