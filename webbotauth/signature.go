package webbotauth

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// Bounds on the work that one message can cause.
const (
	maxFieldBytes = 8 << 10
	maxComponents = 32
)

// Signature is one RFC 9421 signature of a message.
type Signature struct {
	Label string
	// The signature parameters; zero where absent.
	KeyID, Alg, Tag, Nonce string
	Created, Expires       time.Time

	components []component
	params     string
	value      []byte
	err        error // why this one signature is malformed
}

// ParseSignatures reads the Signature-Input and Signature fields. It fails if
// Signature-Input is unparsable. A fault in a single signature is left for its
// Base and Verify to report, since it does not affect the others.
func ParseSignatures(header http.Header) ([]*Signature, error) {
	inputs, err := boundedDictionary(header, "Signature-Input")
	if err != nil {
		return nil, err
	}
	values, valuesErr := boundedDictionary(header, "Signature")
	var signatures []*Signature
	for _, label := range inputs.Names() {
		s := &Signature{Label: label}
		input, _ := inputs.Get(label)
		s.err = errors.Join(s.parseInput(input), valuesErr)
		if s.err == nil {
			member, _ := values.Get(label)
			s.value, _ = bare[[]byte](member)
			if len(s.value) == 0 {
				s.err = fmt.Errorf("the Signature field has no bytes labelled %q", label)
			}
		}
		signatures = append(signatures, s)
	}
	return signatures, nil
}

func boundedDictionary(header http.Header, name string) (*httpsfv.Dictionary, error) {
	if oversized(header, name) {
		return nil, fmt.Errorf("%s is over %d bytes", name, maxFieldBytes)
	}
	dictionary, err := parseDictionary(header[name])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return dictionary, nil
}

func oversized(header http.Header, name string) bool {
	size := 0
	for _, line := range header[name] {
		size += len(line)
	}
	return size > maxFieldBytes
}

func (s *Signature) parseInput(member httpsfv.Member) error {
	list, ok := member.(httpsfv.InnerList)
	if !ok {
		if item, ok := member.(httpsfv.Item); ok {
			s.Tag, _ = param[string](item.Params, "tag")
		}
		return errors.New("the covered components must be a list in parentheses")
	}
	var errs [6]error
	s.Tag, errs[0] = param[string](list.Params, "tag")
	s.KeyID, errs[1] = param[string](list.Params, "keyid")
	s.Alg, errs[2] = param[string](list.Params, "alg")
	s.Nonce, errs[3] = param[string](list.Params, "nonce")
	s.Created, errs[4] = timeParam(list.Params, "created")
	s.Expires, errs[5] = timeParam(list.Params, "expires")
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}

	if len(list.Items) > maxComponents {
		return fmt.Errorf("more than %d components are covered", maxComponents)
	}
	s.components = make([]component, 0, len(list.Items))
	for _, item := range list.Items {
		c, err := parseComponent(item)
		if err != nil {
			return err
		}
		if s.coversExactly(c.identifier) {
			return fmt.Errorf("%s is covered twice", c.identifier)
		}
		s.components = append(s.components, c)
	}
	var err error
	s.params, err = httpsfv.Marshal(list)
	return err
}

func timeParam(params *httpsfv.Params, name string) (time.Time, error) {
	seconds, err := param[int64](params, name)
	if seconds == 0 {
		return time.Time{}, err
	}
	return time.Unix(seconds, 0), nil
}

func (s *Signature) coversExactly(identifier string) bool {
	return slices.ContainsFunc(s.components, func(c component) bool { return c.identifier == identifier })
}

// covers reports whether the signature covers a header or derived component,
// either whole or in its member of that name.
func (s *Signature) covers(name, member string) bool {
	return slices.ContainsFunc(s.components, func(c component) bool {
		return c.name == name && !c.tr && (c.key == nil || *c.key == member)
	})
}

// Base returns the bytes that are signed (RFC 9421 section 2.5).
func (s *Signature) Base(m *Message) ([]byte, error) {
	if s.err != nil {
		return nil, s.err
	}
	base := make([]byte, 0, 512)
	for _, c := range s.components {
		value, err := m.value(c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.identifier, err)
		}
		if strings.ContainsFunc(value, func(r rune) bool { return r > '~' || r < ' ' && r != '\t' }) {
			return nil, fmt.Errorf("%s: the value is not printable ASCII", c.identifier)
		}
		base = append(base, c.identifier...)
		base = append(base, ": "...)
		base = append(base, value...)
		base = append(base, '\n')
	}
	base = append(base, `"@signature-params": `...)
	return append(base, s.params...), nil
}

// Verify checks that key made the signature over m. It checks neither the times
// nor what is covered; a [Verifier] does.
func (s *Signature) Verify(m *Message, key Key) error {
	base, err := s.Base(m)
	if err != nil {
		return err
	}
	return key.verify(s.Alg, base, s.value)
}
