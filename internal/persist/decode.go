package persist

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewTextReader returns r without its byte order mark, and converted to UTF-8 if the mark is that of UTF-16.
func NewTextReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// DecodeText is NewTextReader for text in memory.
func DecodeText(data []byte) []byte {
	text, _ := io.ReadAll(NewTextReader(bytes.NewReader(data))) // bad UTF-16 is replaced, not reported
	return text
}

// IsUTF16 reports whether data begins with a byte order mark of UTF-16.
func IsUTF16(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}
