package accesslog

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// This file reads text in double quotes. Most of a log's bytes are such text, so it
// looks at eight or more of them at a time.

// quoted reads a field in double quotes, or to the end of a line that was cut off.
func quoted(s string) (value, rest string, ok bool) {
	start := afterSpace(s, 0)
	if byteAt(s, start) != '"' {
		return "", s, false
	}
	s = s[start+1:]
	end := strings.IndexByte(s, '"')
	if end >= 0 && strings.IndexByte(s[:end], '\\') < 0 { // Most fields have no escape.
		return s[:end], s[end+1:], true
	}
	end = closingQuote(s, 0)
	return unescape(s[:end]), s[min(end+1, len(s)):], true
}

// closingQuote returns the index of the first quote from i on that is not escaped, or len(s).
func closingQuote(s string, i int) int {
	for ; ; i += 2 {
		i = nextSpecial(s, i)
		if i == len(s) || s[i] == '"' {
			return i
		}
	}
}

// nextSpecial returns the index of the first quote or backslash from i on, or len(s).
func nextSpecial(s string, i int) int {
	for ; i >= 0 && i < len(s)-7; i += 8 { // Written so, the loop needs no bounds check.
		if found := findSpecial(eightBytes(s, i)); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(s) && s[i] != '"' && s[i] != '\\' {
		i++
	}
	return min(i, len(s))
}

func eightBytes(s string, i int) uint64 { return binary.LittleEndian.Uint64([]byte(s[i : i+8])) }

// findSpecial returns 0 if none of eight bytes is a quote or a backslash. Otherwise
// the lowest bit that is set lies in the first such byte.
func findSpecial(eight uint64) uint64 {
	const eachByte = 0x0101010101010101
	// XOR turns a wanted byte into zero. Taking 1 from a zero byte sets its high bit.
	// Bytes that had that bit before are left out.
	quotes := eight ^ '"'*eachByte
	backslashes := eight ^ '\\'*eachByte
	return ((quotes - eachByte) | (backslashes - eachByte)) &^ eight & (0x80 * eachByte)
}

// escapes gives the byte that a backslash and one letter stand for.
var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

// unescape undoes the escapes of JSON, Apache and nginx. It is one function
// because nginx writes its own \xHH into JSON unless it is told not to.
func unescape(s string) string {
	if strings.IndexByte(s, '\\') < 0 {
		return s
	}
	out, rest := appendUnescaped(nil, s)
	for rest != "" { // A bare quote is text here.
		out, rest = appendUnescaped(append(out, '"'), rest[1:])
	}
	return asUTF8(string(out))
}

// appendUnescaped unescapes s up to its first bare quote. rest begins with that, or is empty.
func appendUnescaped(before []byte, s string) (after []byte, rest string) {
	n := len(before)
	out := slices.Grow(before, len(s))[:n+len(s)] // No escape is shorter than what it stands for.
	i := 0
	for i < len(s) {
		if i+8 <= len(s) {
			eight := eightBytes(s, i)
			binary.LittleEndian.PutUint64(out[n:], eight)
			found := findSpecial(eight)
			if found == 0 {
				i += 8
				n += 8
				continue
			}
			plain := bits.TrailingZeros64(found) / 8
			i += plain
			n += plain
		}
		switch {
		case s[i] == '"':
			return out[:n], s[i:]
		case s[i] != '\\' || i+1 == len(s):
			out[n] = s[i]
			i++
			n++
		case escapes[s[i+1]] != 0:
			out[n] = escapes[s[i+1]]
			i += 2
			n++
		default:
			decoded, length := appendNumericEscape(out[:n], s[i:])
			i += length
			n = len(decoded)
		}
	}
	return out[:n], ""
}

// appendNumericEscape decodes the \xHH or \uHHHH at the start of s, and returns
// its length. Any other backslash stands for itself.
func appendNumericEscape(out []byte, s string) ([]byte, int) {
	if b, ok := hexAfter(s, `\x`, 2); ok {
		return append(out, byte(b)), len(`\xHH`)
	}
	const length = len(`\uHHHH`)
	r, ok := hexAfter(s, `\u`, 4)
	if !ok {
		return append(out, '\\'), 1
	}
	if low, ok := hexAfter(s[length:], `\u`, 4); ok && utf16.IsSurrogate(r) {
		return utf8.AppendRune(out, utf16.DecodeRune(r, low)), 2 * length
	}
	return utf8.AppendRune(out, r), length
}

func hexAfter(s, prefix string, digits int) (rune, bool) {
	s, ok := strings.CutPrefix(s, prefix)
	if !ok || len(s) < digits {
		return 0, false
	}
	n, err := strconv.ParseUint(s[:digits], 16, 16)
	return rune(n), err == nil
}
