package accesslog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/botgate/botgate/internal/testkit"
)

var noon = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

func accessLine(second int, ip, uri string, status int) string {
	at := noon.Add(time.Duration(second) * time.Second).Format(commonLogTime)
	return fmt.Sprintf("%s - - [%s] \"GET %s HTTP/1.1\" %d 12 \"-\" \"Bot/1\"\n", ip, at, uri, status)
}

func decisionLine(second int, ip, uri string, status int) string {
	return fmt.Sprintf(`{"ts":%d.5,"logger":"botgate.decisions","v":1,"host":"a","method":"GET","uri":%q,"client_ip":%q,`+
		`"user_agent":"Bot/1","bot":"unlisted","verdict":"unverified","status":%d,"enforced":true}`+"\n",
		noon.Unix()+int64(second), uri, ip, status)
}

func TestFilesAreMergedByTimeInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	logs := make([]string, 7)
	const n = 6000
	for second := range n {
		file := second / 1500 // rotated
		if second%3 == 0 {
			file = 4 + random.IntN(2) // side by side; the last file stays empty
		}
		logs[file] += accessLine(second, "192.0.2.1", "/", 200)
	}
	for range 3 {
		random.Shuffle(len(logs), func(i, j int) { logs[i], logs[j] = logs[j], logs[i] })
		entries, _, err := readAll(nil, logs...)
		testkit.Must(t, err)
		testkit.Equal(t, "entries", len(entries), n)
		testkit.Equal(t, "in order", slices.IsSortedFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) }), true)
	}
}

// counted tells when it is closed.
type counted struct {
	io.Reader
	open *int
}

func (c counted) Close() error {
	*c.open--
	return nil
}

func TestRotatedFilesAreOpenOneAtATime(t *testing.T) {
	var sources []Source
	open, most := 0, 0
	for day := 30; day > 0; day-- {
		sources = append(sources, Source{Reopens: true, Open: func() (io.ReadCloser, error) {
			open++
			most = max(most, open)
			return counted{Reader: strings.NewReader(accessLine(day*86400, "192.0.2.1", "/", 200)), open: &open}, nil
		}})
	}
	full := errors.New("the disk is full")
	_, err := Read(t.Context(), sources, nil, func([]Entry) error { return full })
	testkit.Equal(t, "error", err, full)
	testkit.Equal(t, "most open, and left open", [2]int{most, open}, [2]int{1, 0})
}

func TestARequestInBothLogsIsOneEntry(t *testing.T) {
	var access, decisions, stream strings.Builder
	const n = 9000
	for i := range n {
		second, ip, uri := i/50, fmt.Sprint("192.0.2.", 1+i%3), fmt.Sprint("/", i%2)
		refusal := []int{0, 429, 0, 403, 0}[i%5]
		line := accessLine(second, ip, uri, max(refusal, 200))
		access.WriteString(line)
		if i%5 != 4 { // The decision log leaves some requests out.
			decisions.WriteString(decisionLine(second, ip, uri, refusal))
			stream.WriteString(decisionLine(second, ip, uri, refusal))
		}
		stream.WriteString(line)
	}
	alone := decisionLine(n, "192.0.2.1", "/unlogged", 0)
	for name, logs := range map[string][]string{
		"two files":  {decisions.String() + alone, access.String()},
		"one stream": {stream.String() + alone},
	} {
		entries, result, err := readAll(nil, logs...)
		testkit.Must(t, err)
		testkit.Equal(t, name+": entries and joined", [2]int{len(entries), result.Joined}, [2]int{n + 1, n * 4 / 5})
		for _, e := range entries[:n] {
			if e.Bytes != 12 || e.Status != 200 && (e.Decision == nil || e.Decision.Status != e.Status) {
				t.Fatalf("%s: wrongly joined: %+v", name, e)
			}
		}
	}
}

func TestDifferentRequestsAreNotJoined(t *testing.T) {
	for name, decided := range map[string]string{
		"another client, later": decisionLine(3, "192.0.2.2", "/", 0),
		"another URL":           decisionLine(0, "192.0.2.1", "/b", 0),
		"another answer":        decisionLine(0, "192.0.2.1", "/", 403),
		"another time":          decisionLine(60, "192.0.2.1", "/", 0),
	} {
		entries, _, _ := readAll(nil, accessLine(0, "192.0.2.1", "/", 200), decided)
		testkit.Equal(t, name, len(entries), 2)
	}
}

func TestLinesThatAFilterOrAProxyMadeDifferAreJoinedButExactOnesFirst(t *testing.T) {
	decided := decisionLine(0, "192.0.2.1", "/a?token=1", 0)
	for _, access := range []string{
		accessLine(0, "192.0.2.1", "/a?token=REDACTED", 200),
		accessLine(0, "192.0.2.1", "/%61?token=1", 200),
		accessLine(0, "203.0.113.7", "/a?token=1", 200),
		"www.b:443 " + accessLine(0, "192.0.2.1", "/a?token=1", 200),
	} {
		entries, _, _ := readAll(nil, access, decided)
		testkit.Equal(t, access, len(entries), 1)
		entries, _, _ = readAll(nil, access+accessLine(1, "192.0.2.1", "/a?token=1", 200), decided)
		testkit.Equal(t, "the exact line has the decision", entries[0].Decision == nil && entries[1].Decision != nil, true)
	}
}

func TestALogThatRunsBackwardsIsOutOfOrder(t *testing.T) {
	var log string
	for minute := range 100 {
		log += accessLine(-60*minute, "192.0.2.1", "/", 200)
	}
	_, summary, _ := read(log)
	testkit.Equal(t, "the first line that is over an hour back", summary.OutOfOrder, 62)
}

func TestAnArchiveThatNeedsTooMuchMemoryIsRefused(t *testing.T) {
	pack := func(window int) string {
		var packed bytes.Buffer
		packer, err := zstd.NewWriter(&packed, zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
		testkit.Must(t, err)
		fmt.Fprint(packer, strings.Repeat(combined+"\n", 5000))
		testkit.Must(t, packer.Close())
		frame := packed.Bytes()
		frame[5] = byte(window-10) << 3 // The header asks for a window of 2^window bytes.
		return string(frame)
	}
	entries, _, err := read(pack(23))
	testkit.Equal(t, "an ordinary window", fmt.Sprint(len(entries), err), "5000 <nil>")
	for _, window := range []int{28, 29, 31} {
		_, _, err := read(pack(window))
		testkit.Fails(t, err, "128 MiB", "zstd -dc")
	}
	_, _, err = read("\xfd7zXZ\x00")
	testkit.Fails(t, err, "xzcat")
}
