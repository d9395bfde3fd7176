package forwardauth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// checkFor is a check for /own that also has every proxy's headers, as a client could add them.
func checkFor(target string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, target, nil)
	r.Header = http.Header{
		"X-Forwarded-For":    {"192.0.2.1"},
		"X-Forwarded-Proto":  {"http", "https"},
		"X-Forwarded-Method": {"POST"},
		"X-Forwarded-Host":   {"told.test"},
		"X-Forwarded-Uri":    {"/clients", "/told?a=1"},
	}
	return r
}

func read(t *testing.T, name string, r *http.Request) (string, error) {
	proxy, err := Named(name)
	testkit.Must(t, err)
	c, err := proxy.Read(r)
	return fmt.Sprintf("%s %s%s https=%t direct=%t", c.Method, c.Host, c.URI, c.HTTPS, c.IsDirect), err
}

func TestEachProxyIsReadByItsOwnHeadersOnly(t *testing.T) {
	for _, c := range []struct{ proxy, target, want string }{
		{"nginx", "/own", "GET example.com/own https=true direct=false"},
		{"nginx", "/robots.txt", "GET example.com/robots.txt https=true direct=false"},
		{"traefik", "/own", "POST told.test/told?a=1 https=true direct=false"},
		{"caddy", "/own", "POST told.test/told?a=1 https=true direct=false"},
		{"traefik", "/robots.txt", "GET example.com/robots.txt https=true direct=true"},
	} {
		got, err := read(t, c.proxy, checkFor(c.target))
		testkit.Must(t, err)
		testkit.Equal(t, c.proxy+" "+c.target, got, c.want)
	}
}

func TestACheckThatLacksAHeaderNamesTheSetting(t *testing.T) {
	for _, c := range []struct{ proxy, header, fix string }{
		{"nginx", "X-Forwarded-For", "$proxy_add_x_forwarded_for"},
		{"nginx", "X-Forwarded-Proto", "$scheme"},
		{"traefik", "X-Forwarded-Uri", "forwardAuth"},
		{"caddy", "X-Forwarded-Method", "forward_auth"},
	} {
		r := checkFor("/")
		r.Header.Del(c.header)
		_, err := read(t, c.proxy, r)
		testkit.Fails(t, err, c.header, c.fix)
	}
	r := checkFor("/")
	r.Header.Set("X-Forwarded-Uri", "no-slash")
	_, err := read(t, "traefik", r)
	testkit.Fails(t, err, "do not make a URL")
	_, err = Named("ngnix")
	testkit.Fails(t, err, `"nginx"`)
}
