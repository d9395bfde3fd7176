package accesslog

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/botgate/botgate/internal/persist"
)

const (
	// maxLine is the most that is read of one line.
	maxLine = 256 << 10
	// maxWindow bounds the memory of a zstd file. It is the zstd program's own
	// limit. gzip needs 32 KiB at most, and bzip2 about 4 MiB.
	maxWindow = 128 << 20

	byteOrderMark = "\ufeff"
)

var errWindow = fmt.Errorf("it was packed with a window of over %d MiB, which is more memory than an audit takes; "+
	`unpack it with "zstd -dc --long=31" and pipe that in`, maxWindow>>20)

// decompress returns the text of a file, and a function that frees the decompressor.
func decompress(r io.Reader) (text io.Reader, free func(), err error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	magic, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	is := func(prefix string) bool { return bytes.HasPrefix(magic, []byte(prefix)) }
	switch {
	case is("\x1f\x8b"):
		archive, err := gzip.NewReader(buffered)
		return archive, func() {}, err
	case is("\x28\xb5\x2f\xfd"):
		archive, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxWindow))
		return archive, archive.Close, err
	case is("BZh"):
		return bzip2.NewReader(buffered), func() {}, nil
	case is("\xfd7zX"):
		return nil, nil, errors.New(`it is packed with xz; unpack it with "xzcat" and pipe that in`)
	case is("PK\x03\x04"):
		return nil, nil, errors.New(`it is a zip archive; unpack it with "unzip -p" and pipe that in`)
	}
	return buffered, func() {}, nil
}

// newLineScanner returns a scanner of lines that end in LF, or in a lone CR. Of
// a line that is too long it gives only the start.
func newLineScanner(text io.Reader) *bufio.Scanner {
	scanner := bufio.NewScanner(persist.NewTextReader(text))
	scanner.Buffer(make([]byte, 32<<10), maxLine)
	skipping := false
	endsInCR := false
	scanner.Split(func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		// A file that was truncated while it was written begins with zeros, as many as it was long.
		if len(data) > 0 && data[0] == 0 && !skipping {
			return len(data) - len(bytes.TrimLeft(data, "\x00")), skipped, nil
		}
		isAll := atEOF || len(data) == maxLine
		end := bytes.IndexByte(data, '\n')
		if end < 0 && (isAll || endsInCR) && !skipping {
			end = bytes.IndexByte(data, '\r')
			endsInCR = end >= 0
		}
		if end < 0 && (!isAll || len(data) == 0) {
			return 0, nil, nil
		}
		wasSkipping := skipping
		skipping = end < 0
		if skipping {
			end = len(data)
		}
		advance = min(end+1, len(data))
		if wasSkipping {
			return advance, skipped, nil
		}
		return advance, data[:end], nil
	})
	return scanner
}

// skipped is what the scanner gives for zeros, and for the rest of a line that is too long.
var skipped = []byte("\n")
