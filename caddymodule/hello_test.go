package caddymodule

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	_ "github.com/caddyserver/caddy/v2/modules/filestorage"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/chromium"
	"github.com/botgate/botgate/verify"
)

func init() { caddy.RegisterModule(helloProbe{}) }

// helloProbe answers with the request's browser signals.
type helloProbe struct{}

func (helloProbe) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.hello_probe", New: func() caddy.Module { return new(helloProbe) }}
}

func (helloProbe) Provision(ctx caddy.Context) error {
	server, _ := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	watchHellos(server)
	return nil
}

func (helloProbe) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	b := verify.CheckBrowser(&verify.BrowserRequest{
		UserAgent: r.UserAgent(),
		HTTPS:     r.TLS != nil,
		HTTP1:     r.ProtoMajor == 1,
		Header:    r.Header,
		Hello:     helloOf(r),
	})
	_, err := fmt.Fprintf(w, "%s [%s]", b, b.Signals())
	return err
}

// serveHelloProbe runs Caddy in this process, with more fields for its server, and returns its address.
func serveHelloProbe(t *testing.T, fields string) string {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	certificate := donor.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	testkit.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	listener.Close()

	const config = `{
		"admin": {"disabled": true, "config": {"persist": false}},
		"logging": {"logs": {"default": {"level": "ERROR"}}},
		"storage": {"module": "file_system", "root": %q},
		"apps": {
			"tls": {"disable_storage_clean": true, "certificates": {"load_pem": [{"certificate": %q, "key": %q}]}},
			"http": {"servers": {"probe": {
				"listen": [%q], "automatic_https": {"disable": true}, %s,
				"routes": [{"handle": [{"handler": "hello_probe"}, {"handler": "hello_probe"}]}]
			}}}
		}
	}`
	testkit.Must(t, caddy.Load(fmt.Appendf(nil, config, t.TempDir(),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		listener.Addr(), fields), true))
	t.Cleanup(func() { testkit.Must(t, caddy.Stop()) })
	return listener.Addr().String()
}

func TestALibrarysHandshakeIsSeenWithNoSetUp(t *testing.T) {
	const both = `"protocols": ["h1", "h2"], "tls_connection_policies": `
	for fields, want := range map[string]string{
		both + `[{}]`:                     "suspect [no_h2,library_hello]",
		both + `[{"alpn": ["http/1.1"]}]`: "suspect [library_hello]",
		both + `[{"match": {"sni": ["other.test"]}}, {"alpn": ["http/1.1"]}]`: "suspect [library_hello]",
		`"protocols": ["h1"], "tls_connection_policies": [{}]`:                "suspect [library_hello]",
	} {
		t.Run(want, func(t *testing.T) {
			request, err := http.NewRequest(http.MethodGet, "https://"+serveHelloProbe(t, fields), nil)
			testkit.Must(t, err)
			request.Header = http.Header{
				"User-Agent": {"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) " +
					"Chrome/150.0.0.0 Safari/537.36"},
				"Accept-Language": {"en"},
				"Sec-Fetch-Dest":  {"document"},
				"Sec-Fetch-Mode":  {"navigate"},
				"Sec-Fetch-Site":  {"none"},
			}
			transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
				InsecureSkipVerify: true,
				ServerName:         "example.com",
				ClientSessionCache: tls.NewLRUClientSessionCache(1),
			}}
			for _, resumed := range []bool{false, true} {
				response, err := transport.RoundTrip(request)
				testkit.Must(t, err)
				body, err := io.ReadAll(response.Body)
				response.Body.Close()
				testkit.Must(t, err)
				testkit.Equal(t, "resumed", response.TLS.DidResume, resumed)
				testkit.Equal(t, fields, string(body), want)
			}
		})
	}
}

func TestChromiumsHandshakeRaisesNoSignal(t *testing.T) {
	address := serveHelloProbe(t, `"protocols": ["h1", "h2"], "tls_connection_policies": [{}]`)
	_, port, _ := net.SplitHostPort(address)
	tab := chromium.Start(t, chromium.Options{OrdinaryName: true})
	tab.Open("https://example.com:" + port)
	tab.WaitFor("plausible []")
}

func TestWatchingHellosLeavesAPlainServerPlain(t *testing.T) {
	server := new(caddyhttp.Server)
	watchHellos(server)
	testkit.Equal(t, "TLS policies", len(server.TLSConnPolicies), 0)
}
