// Package suggest finds the word that a misspelling was meant to be.
package suggest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxListed is the most choices that an error spells out.
const maxListed = 15

// Unknown reports a word that is not one of the choices, with the nearest
// spelling and, where they are few, all of them.
func Unknown[S ~string](kind, word string, choices []S) error {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	message := fmt.Sprintf("unknown %s %q", kind, word)
	nearest, distance := nearest(strings.ToLower(word), names)
	few := len(names) <= maxListed
	if !few || distance <= len(word)/2 {
		message += fmt.Sprintf("; did you mean %q?", nearest)
	}
	if few {
		message += " (valid: " + strings.Join(names, ", ") + ")"
	}
	return errors.New(message)
}

func nearest(word string, choices []string) (best string, distance int) {
	for i, choice := range choices {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(choice)); i == 0 || d < distance {
			best, distance = choice, d
		}
	}
	return best, distance
}
