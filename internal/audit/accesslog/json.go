package accesslog

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// JSON lines are read with gjson. It is several times faster than encoding/json,
// and reads a line that was cut off as far as it goes.

// member is a key of an object, and its value.
type member struct {
	key   string
	value gjson.Result
}

// members are those of one object, in order.
type members []member

// membersOf returns nil for a value that is no object.
func membersOf(object gjson.Result) members {
	if !object.IsObject() {
		return nil
	}
	all := make(members, 0, 12)
	object.ForEach(func(key, value gjson.Result) bool {
		all = append(all, member{key: key.Str, value: value})
		return true
	})
	return all
}

// get returns the value of a key, or one that does not exist.
func (all members) get(key string) gjson.Result {
	for i := range all {
		if all[i].key == key {
			return all[i].value
		}
	}
	return gjson.Result{}
}

func (all members) has(key string) bool { return all.get(key).Exists() }

func (all members) text(key string) string { return textOf(all.get(key)) }

// textOf returns a string's content, any other value as it is written, and "" for null.
func textOf(value gjson.Result) string {
	switch value.Type {
	case gjson.String:
		return value.Str
	case gjson.Null:
		return ""
	default:
		return value.Raw
	}
}

var byteEscape = regexp.MustCompile(`\\\\|\\x[[:xdigit:]]{2}`)

// withoutByteEscapes turns the \xHH that nginx writes by default into what JSON allows.
func withoutByteEscapes(line string) string {
	if !strings.Contains(line, `\x`) {
		return line
	}
	return asUTF8(byteEscape.ReplaceAllStringFunc(line, func(escape string) string {
		b, err := strconv.ParseUint(escape[2:], 16, 8)
		switch {
		case err != nil:
			return escape // an escaped backslash
		case b < 0x80:
			return fmt.Sprintf(`\u%04x`, b)
		}
		return string([]byte{byte(b)})
	}))
}
