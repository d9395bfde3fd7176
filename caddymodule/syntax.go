package caddymodule

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/botgate/botgate/internal/text/suggest"
)

// line is one line that a Caddyfile block may hold.
type line struct {
	// usage is what follows the line's name. Each <word> is an argument, and
	// <word...> is one or more.
	usage   string
	repeats bool
	read    func(args []string) error
	// parse, in place of usage and read, consumes the rest of the line and any
	// block itself. Its errors have their own positions.
	parse func() error
}

// block is the lines that a Caddyfile block may hold, by name.
type block map[string]line

// matcherName stands, in a block, for every line that defines a named matcher.
const matcherName = "@<name>"

// parse reads the block, if any, that opens on the current line.
func (b block) parse(d *caddyfile.Dispenser) error {
	if d.NextArg() {
		return at(position(d), fmt.Errorf("unexpected %q; options go in a block, one on each line", d.Val()))
	}
	seen := map[string]string{}
	for nesting := d.Nesting(); d.NextBlock(nesting); {
		name, where := strings.ToLower(d.Val()), position(d)
		l, ok := b[name]
		if strings.HasPrefix(name, matcherName[:1]) {
			l, ok = b[matcherName]
		}
		switch {
		case len(b) == 0:
			return at(where, fmt.Errorf("unexpected %q; the line above takes no block", d.Val()))
		case !ok:
			return at(where, suggest.Unknown("option", d.Val(), slices.Sorted(maps.Keys(b))))
		case seen[name] != "" && !l.repeats:
			return at(where, fmt.Errorf("%s is already set at %s; remove one", name, seen[name]))
		}
		seen[name] = where

		if l.parse != nil {
			if err := l.parse(); err != nil {
				return err
			}
			continue
		}
		args, wanted := d.RemainingArgs(), len(strings.Fields(l.usage))
		if len(args) < wanted || len(args) > wanted && !strings.HasSuffix(l.usage, "...>") || slices.Contains(args, "") {
			return at(where, fmt.Errorf("wrong arguments; write %q", strings.TrimSpace(name+" "+l.usage)))
		}
		if err := l.read(args); err != nil {
			return at(where, fmt.Errorf("%s: %w", name, err))
		}
		if err := (block{}).parse(d); err != nil {
			return err
		}
	}
	return nil
}

func flagLine(target *bool) line {
	return line{read: func([]string) error {
		*target = true
		return nil
	}}
}

func textLine(usage string, target *string) line {
	return line{usage: usage, read: func(args []string) error {
		*target = args[0]
		return nil
	}}
}

func choiceLine[S ~string](name string, choices []S, target *string) line {
	usage := strings.ReplaceAll(strings.Trim(fmt.Sprint(choices), "[]"), " ", "|")
	return line{usage: usage, read: func(args []string) error {
		*target = strings.ToLower(args[0])
		return checkChoice(name, *target, choices)
	}}
}

// checkChoice allows "", which is the default.
func checkChoice[S ~string](name, value string, choices []S) error {
	if value != "" && !slices.Contains(choices, S(value)) {
		return suggest.Unknown(name, value, choices)
	}
	return nil
}

func countLine(usage string, target *int) line {
	return line{usage: usage, read: func(args []string) error {
		n, err := strconv.Atoi(args[0])
		if err != nil || n < 1 {
			return fmt.Errorf("%q is not a whole number of at least 1", args[0])
		}
		*target = n
		return nil
	}}
}

func durationLine(target *caddy.Duration) line {
	return line{usage: "<duration>", read: func(args []string) error {
		duration, err := caddy.ParseDuration(args[0])
		if err != nil || duration <= 0 {
			return fmt.Errorf("%q is not a positive duration such as 500ms, 10s or 6h", args[0])
		}
		*target = caddy.Duration(duration)
		return nil
	}}
}

// listLine adds each argument to a list, once check has passed it.
func listLine[T any](usage string, target *[]string, check func(string) (T, error)) line {
	return line{usage: usage, repeats: true, read: func(args []string) error {
		for _, arg := range args {
			if _, err := check(arg); err != nil {
				return err
			}
		}
		*target = append(*target, args...)
		return nil
	}}
}

func anything(s string) (string, error) { return s, nil }

// then runs a further step once the line has been read.
func (l line) then(step func(args []string) error) line {
	read := l.read
	l.read = func(args []string) error {
		if err := read(args); err != nil {
			return err
		}
		return step(args)
	}
	return l
}

// noteFiles records where a line's arguments stand. A file is looked for only
// when the configuration loads, which may be on another machine.
func noteFiles(d *caddyfile.Dispenser, positions map[string]string, skip int) func([]string) error {
	return func(args []string) error {
		for _, arg := range args[skip:] {
			positions[arg] = position(d)
		}
		return nil
	}
}
