package persist

import "fmt"

// ParseSafely calls parse, and returns a panic as an error. Downloads and watched files
// are parsed in the background, where a bug in a library would otherwise end the server.
func ParseSafely[T any](parse func(data []byte) (T, error), data []byte) (value T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its parser crashed, which is a bug to report: %v", cause)
		}
	}()
	return parse(data)
}
