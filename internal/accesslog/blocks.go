package accesslog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// blockSize is also the most that is read of one line.
const blockSize = 256 << 10

func decompress(r io.Reader) (text io.Reader, done func(), err error) {
	buffered := bufio.NewReader(r)
	magic, err := buffered.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, nil, err
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		archive, err := gzip.NewReader(buffered)
		return archive, func() {}, err
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		archive, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
		return archive, archive.Close, err
	}
	return buffered, func() {}, nil
}

// blocks cuts text into runs of whole lines.
type blocks struct {
	text   io.Reader
	buffer []byte
	err    error
	// skipping is set in the middle of a line that is too long.
	skipping bool
}

// next returns lines that end in LF; of an overlong line, only its start.
func (b *blocks) next() (string, bool) {
	for b.err == nil || len(b.buffer) > 0 {
		for b.err == nil && len(b.buffer) < blockSize {
			var n int
			n, b.err = b.text.Read(b.buffer[len(b.buffer):blockSize])
			b.buffer = b.buffer[:len(b.buffer)+n]
		}
		if !bytes.Contains(b.buffer, []byte("\n")) { // lines may end in a lone CR
			copy(b.buffer, bytes.ReplaceAll(b.buffer, []byte("\r"), []byte("\n")))
		}
		end, wasSkipping := bytes.LastIndexByte(b.buffer, '\n')+1, b.skipping
		if b.skipping = end == 0; b.skipping || b.err != nil {
			end = len(b.buffer)
		}
		block := string(b.buffer[:end])
		b.buffer = append(b.buffer[:0], b.buffer[end:]...)
		if wasSkipping {
			_, block, _ = strings.Cut(block, "\n")
		}
		if block != "" {
			return block, true
		}
	}
	return "", false
}
