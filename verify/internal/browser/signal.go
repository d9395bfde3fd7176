package browser

import "strings"

// Signals is a set of ways in which a request differs from the browser that it names.
type Signals uint16

// The signals, in the order of Names.
const (
	NoFetchMetadata Signals = 1 << iota
	PartialFetchMetadata
	Headless
	NoH2
	LibraryHello
	HintsMismatch
	NoLanguage
	ImpossibleUA
	OldVersion
)

const (
	// Hard signals are things that the named browser does not do, unless it is modified.
	Hard = NoFetchMetadata | PartialFetchMetadata | Headless
	// Soft signals are things that some people do too. OldVersion is neither hard nor soft.
	Soft = NoH2 | LibraryHello | HintsMismatch | NoLanguage | ImpossibleUA
)

// Names holds the signals' names.
var Names = [...]string{
	"no_fetch_metadata", "partial_fetch_metadata", "headless",
	"no_h2", "library_hello", "hints_mismatch", "no_language", "impossible_ua",
	"old_version",
}

// Named returns the signal with that name, or the empty set.
func Named(name string) Signals {
	for bit, known := range Names {
		if name == known {
			return 1 << bit
		}
	}
	return 0
}

// String joins the signals' names with commas.
func (s Signals) String() string {
	if s == 0 {
		return ""
	}
	names := make([]string, 0, len(Names))
	for bit, name := range Names {
		if s&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}
