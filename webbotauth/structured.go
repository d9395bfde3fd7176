package webbotauth

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/dunglas/httpsfv"
)

// structuredFields gives the types of the registered structured fields.
var structuredFields = map[string]string{
	"accept-signature":    "dictionary",
	"signature":           "dictionary",
	"signature-input":     "dictionary",
	"signature-agent":     "dictionary",
	"content-digest":      "dictionary",
	"repr-digest":         "dictionary",
	"want-content-digest": "dictionary",
	"want-repr-digest":    "dictionary",
	"priority":            "dictionary",
	"cdn-cache-control":   "dictionary",
	"accept-ch":           "list",
	"cache-status":        "list",
	"proxy-status":        "list",
	"client-cert-chain":   "list",
	"client-cert":         "item",
}

func (m *Message) reserialise(name string, lines []string) (string, error) {
	kind := cmp.Or(m.Structured[name], structuredFields[name])
	if name == "signature-agent" && strings.HasPrefix(lines[0], `"`) {
		kind = "item" // its legacy form
	}
	switch kind {
	case "dictionary":
		return marshal(parse(httpsfv.UnmarshalDictionary, lines))
	case "list":
		return marshal(parse(httpsfv.UnmarshalList, lines))
	case "item":
		return marshal(parse(httpsfv.UnmarshalItem, lines))
	}
	return "", errors.New("its structured type is not known")
}

func dictionaryMember(lines []string, key string) (string, error) {
	dictionary, err := parseDictionary(lines)
	if err != nil {
		return "", err
	}
	member, ok := dictionary.Get(key)
	if !ok {
		return "", errors.New("the field has no such member")
	}
	return httpsfv.Marshal(member)
}

func marshal[T httpsfv.StructuredFieldValue](value T, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return httpsfv.Marshal(value)
}

func parseDictionary(lines []string) (*httpsfv.Dictionary, error) {
	return parse(httpsfv.UnmarshalDictionary, lines)
}

var unpaddedBytes = regexp.MustCompile(`:[A-Za-z0-9+/]+:`)

// parse runs one of httpsfv's parsers on a client's text. It forgives base64
// without padding, as RFC 9651 asks and httpsfv does not.
func parse[T any](unmarshal func([]string) (T, error), lines []string) (T, error) {
	if value, err := unmarshal(lines); err == nil {
		return value, nil
	}
	padded := unpaddedBytes.ReplaceAllStringFunc(strings.Join(lines, ", "), func(bytes string) string {
		digits := len(bytes) - len("::")
		padding := strings.Repeat("=", (4-digits%4)%4)
		return strings.TrimSuffix(bytes, ":") + padding + ":"
	})
	return unmarshal([]string{padded})
}

// bare returns the value of a dictionary member that is a single item of type T.
func bare[T any](member httpsfv.Member) (T, bool) {
	item, _ := member.(httpsfv.Item)
	value, ok := item.Value.(T)
	return value, ok
}

// param returns a parameter's value, which is the zero T if it is absent.
func param[T any](params *httpsfv.Params, name string) (value T, err error) {
	raw, present := params.Get(name)
	value, ok := raw.(T)
	if present && !ok {
		err = fmt.Errorf("parameter %q has the wrong type", name)
	}
	return value, err
}
