// Package textfile reads files as people save them, and notices when they change.
//
// Text is UTF-8, unless a byte order mark says that it is UTF-16. Bytes that are
// not valid UTF-8 pass through unchanged, because logs hold what clients sent.
package textfile

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns r without its byte order mark, and converted to UTF-8 if the mark is that of UTF-16.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Decode is NewReader for text in memory.
func Decode(data []byte) []byte {
	text, _ := io.ReadAll(NewReader(bytes.NewReader(data))) // bad UTF-16 is replaced, not reported
	return text
}

// IsUTF16 reports whether data begins with a byte order mark of UTF-16.
func IsUTF16(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}
