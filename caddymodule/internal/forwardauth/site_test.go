package forwardauth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func TestRobotsTxtIsAskedForUnderTheVisitorsScheme(t *testing.T) {
	say := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, text, " ", r.Host) }
	}
	plain, secure := httptest.NewServer(say("http")), httptest.NewTLSServer(say("https"))
	defer plain.Close()
	defer secure.Close()
	for urls, want := range map[string]string{
		plain.URL + " " + secure.URL: "http a.test, https a.test",
		plain.URL:                    "http a.test, http a.test",
		secure.URL:                   "https a.test, https a.test",
	} {
		site, err := NewSite(urls)
		testkit.Must(t, err)
		var got []string
		for _, scheme := range []string{"http", "https"} {
			w := httptest.NewRecorder()
			site.Fetch(w, httptest.NewRequest(http.MethodGet, scheme+"://a.test/robots.txt", nil))
			got = append(got, w.Body.String())
		}
		testkit.Equal(t, urls, strings.Join(got, ", "), want)
	}
	_, err := NewSite(plain.URL + " " + plain.URL)
	testkit.Fails(t, err, "two http URLs")
}
