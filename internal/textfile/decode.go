// Package textfile reads files as people save them, and notices when they change.
package textfile

import (
	"bufio"
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	utf8BOM    = "\xef\xbb\xbf"
	sniffBytes = 4
)

// NewReader returns r without a byte order mark, converted to UTF-8 if it is UTF-16.
func NewReader(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(sniffBytes) // a read error comes back on the next read
	if order, ok := utf16Order(head); ok {
		return transform.NewReader(buffered, unicode.UTF16(order, unicode.UseBOM).NewDecoder())
	}
	if bytes.HasPrefix(head, []byte(utf8BOM)) {
		_, _ = buffered.Discard(len(utf8BOM)) // already buffered
	}
	return buffered
}

// Decode is NewReader for text in memory.
func Decode(data []byte) []byte {
	text, _ := io.ReadAll(NewReader(bytes.NewReader(data))) // bad UTF-16 is replaced, not reported
	return text
}

// IsUTF16 reports whether data begins as UTF-16 text does.
func IsUTF16(data []byte) bool {
	_, ok := utf16Order(data)
	return ok
}

// utf16Order recognises a byte order mark, or two ASCII characters padded with zeros.
func utf16Order(b []byte) (order unicode.Endianness, ok bool) {
	switch {
	case bytes.HasPrefix(b, []byte("\xff\xfe")):
		return unicode.LittleEndian, true
	case bytes.HasPrefix(b, []byte("\xfe\xff")):
		return unicode.BigEndian, true
	case len(b) < sniffBytes:
		return order, false
	case b[0] != 0 && b[1] == 0 && b[2] != 0 && b[3] == 0:
		return unicode.LittleEndian, true
	case b[0] == 0 && b[1] != 0 && b[2] == 0 && b[3] != 0:
		return unicode.BigEndian, true
	}
	return order, false
}
