package gate

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
)

type readerFunc func()

func (f readerFunc) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestAClientsSlownessIsNotTheSites(t *testing.T) {
	for siteTakes, want := range map[time.Duration]int{400 * time.Millisecond: 0, 600 * time.Millisecond: 503} {
		n := newNode(t, policy.Rule{Action: policy.Shed, Who: []string{"bots"}, Latency: 500 * time.Millisecond, Concurrency: 1})
		body := readerFunc(func() {
			n.clock.Advance(time.Minute)
			testkit.Equal(t, "while the client sends", n.googlebot("/").Status, 0)
			n.clock.Advance(time.Minute)
		})
		n.send(n.input("Firefox", "203.0.113.1", "/"), body, func(_ http.ResponseWriter, r *http.Request) {
			_, err := io.ReadAll(r.Body)
			testkit.Must(t, err)
			testkit.Equal(t, "while the site works", n.googlebot("/").Status, 503)
			n.clock.Advance(siteTakes)
		})
		testkit.Equal(t, "after "+siteTakes.String(), n.googlebot("/").Status, want)
	}
}
