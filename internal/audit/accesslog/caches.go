package accesslog

import (
	"net/netip"
	"time"
)

// Neighbouring lines of a combined log repeat much. These caches save parsing that again.

// headCache remembers what stood before the time in the last line. A client mostly asks for several things in a row.
type headCache struct {
	text                   string
	addr                   netip.Addr
	doubt, forwarded, host string
}

// set is Entry.setHead for an empty entry.
func (c *headCache) set(e *Entry, head string) bool {
	if head != c.text || head == "" {
		if !e.setHead(head) {
			return false
		}
		*c = headCache{text: head, addr: e.Addr, doubt: e.Doubt, forwarded: e.Hops.Chain, host: e.Host}
	}
	e.Addr = c.addr
	e.Doubt = c.doubt
	e.Hops.Chain = c.forwarded
	e.Host = c.host
	return true
}

// minuteCache remembers the last minute that it parsed. Neighbouring lines share
// theirs, and parsing it is the slowest part of a line.
type minuteCache struct {
	minute, zone string
	start        time.Time
}

func (c *minuteCache) parse(stamp string) (time.Time, bool) {
	const secondsAt = len("02/Jan/2006:15:04:")
	if len(stamp) != len(commonLogTime) || stamp[secondsAt-1] != ':' {
		return parseTime(stamp)
	}
	minute, zone := stamp[:secondsAt], stamp[secondsAt+2:]
	seconds, end := addDigits(0, stamp, secondsAt)
	if end != secondsAt+2 {
		return parseTime(stamp)
	}
	if minute != c.minute || zone != c.zone {
		start, ok := parseTime(minute + "00" + zone)
		if !ok {
			return parseTime(stamp)
		}
		*c = minuteCache{minute: minute, zone: zone, start: start}
	}
	return c.start.Add(time.Duration(seconds) * time.Second), true
}
