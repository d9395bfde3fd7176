package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// uploadTime is how long one Sync goes on uploading. The rest waits for the
	// next, so that brakes are still exchanged every second.
	uploadTime = 500 * time.Millisecond
	// The server does nothing else while it runs a script, so each call is small.
	recordsPerCall     = 200
	filterBytesPerCall = 16 << 10
)

// upload is what the server has yet to be told about one of this node's refusalTables.
type upload struct {
	unproven bool
	// Only the pages are listed, because a record may end before its turn comes.
	pages []uint64
	parts []filterPart
}

// queueUploads lists the refusals that this node has made since a time.
func (s *Shared) queueUploads(from int64) {
	for _, unproven := range []bool{false, true} {
		saved := s.local.refusals(unproven).save()
		maps.DeleteFunc(saved.Refusals, func(_ uint64, since int64) bool { return since < from })
		u := &upload{unproven: unproven, pages: slices.Collect(maps.Keys(saved.Refusals))}
		for _, f := range saved.Filters {
			if f.Latest >= from {
				u.parts = append(u.parts, partsOf(f)...)
			}
		}
		s.sync.uploads = append(s.sync.uploads, u)
	}
}

// partsOf cuts a filter up, and leaves out the parts in which no bit is set.
func partsOf(f filter) (parts []filterPart) {
	offset := 0
	for chunk := range slices.Chunk(f.Bits, filterBytesPerCall) {
		if slices.Max(chunk) > 0 {
			part := filter{Bits: chunk, Earliest: f.Earliest, Latest: f.Latest}
			parts = append(parts, filterPart{filter: part, offset: offset})
		}
		offset += len(chunk)
	}
	return parts
}

// uploadSome goes on with the uploads until they are done or its time is up.
func (s *Shared) uploadSome(ctx context.Context, now time.Time) {
	if s.sync.joined && len(s.sync.uploads) == 0 && s.aloneSince.Load() != 0 {
		// The link was stalled, though there was no outage. Requests reach the
		// store a little out of order, so begin a minute earlier.
		s.queueUploads(s.aloneSince.Swap(0) - time.Minute.Milliseconds())
	}
	began := time.Now()
	for len(s.sync.uploads) > 0 {
		u := s.sync.uploads[0]
		if len(u.pages) == 0 && len(u.parts) == 0 {
			s.sync.uploads = slices.Delete(s.sync.uploads, 0, 1)
			continue
		}
		err := s.link.inBackground(ctx, func(ctx context.Context, client *redis.Client) error {
			if len(u.pages) > 0 {
				return s.uploadRecords(ctx, client, now, u)
			}
			return s.uploadFilterPart(ctx, client, now, u)
		})
		if err != nil || time.Since(began) >= s.sync.uploadTime {
			return
		}
	}
}

func (s *Shared) uploadRecords(ctx context.Context, client *redis.Client, now time.Time, u *upload) error {
	batch := u.pages[:min(len(u.pages), recordsPerCall)]
	ours := s.local.refusals(u.unproven).find(batch)
	theirs, err := s.layout.refused(now, u.unproven, ours).run(ctx, client)
	if err != nil {
		return err
	}
	s.adoptRefusals(now, u.unproven, ours, theirs)
	u.pages = u.pages[len(batch):]
	return nil
}

func (s *Shared) uploadFilterPart(ctx context.Context, client *redis.Client, now time.Time, u *upload) error {
	if _, err := s.layout.mergeFilter(now, u.unproven, u.parts[0]).run(ctx, client); err != nil {
		return err
	}
	u.parts = u.parts[1:]
	return nil
}
