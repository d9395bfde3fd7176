package caddymodule

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// This file ties errors to the lines of a Caddyfile.

func position(d *caddyfile.Dispenser) string { return fmt.Sprintf("%s:%d", d.File(), d.Line()) }

// at prefixes an error with a position, if there is one.
func at(position string, err error) error {
	if err == nil || position == "" {
		return err
	}
	return fmt.Errorf("%s: %w", position, err)
}

// locate prefixes an error with where the Caddyfile names the thing that it is
// about. positions holds those places by name.
func locate(err error, positions map[string]string) error {
	if fileErr, ok := errors.AsType[*fs.PathError](err); ok && positions[fileErr.Path] != "" {
		return at(positions[fileErr.Path], err)
	}
	// A message names its subject first, and may go on to use any word.
	message := " " + err.Error() + " "
	subject, earliest := "", len(message)
	for name := range positions {
		for _, end := range []string{" ", ":", "/"} {
			i := strings.Index(message, " "+name+end)
			if i >= 0 && (i < earliest || i == earliest && len(name) > len(subject)) {
				subject, earliest = name, i
			}
		}
	}
	return at(positions[subject], err)
}
