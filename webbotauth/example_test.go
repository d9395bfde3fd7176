package webbotauth_test

import (
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/botgate/botgate/webbotauth"
)

// A bot publishes its key and signs a request; a site finds the key and verifies it.
func Example() {
	public, private, _ := ed25519.GenerateKey(nil)
	keys, _ := webbotauth.MarshalKeys(public)
	directory := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/http-message-signatures-directory+json")
		w.Write(keys)
	}))
	defer directory.Close()

	request, _ := http.NewRequest(http.MethodGet, "https://site.example/page", nil)
	signer := webbotauth.Signer{Key: private, Agent: directory.URL}
	if err := signer.Sign(request, time.Now()); err != nil {
		log.Print(err)
	}

	// A real site passes the zero Reach. This directory is on loopback.
	reach := webbotauth.Reach{Offline: true, AllowNetworks: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, RootCAs: x509.NewCertPool()}
	reach.RootCAs.AddCert(directory.Certificate())
	verifier := webbotauth.Verifier{Keys: webbotauth.NewDirectories(reach)}
	for _, result := range verifier.Verify(context.Background(), webbotauth.FromRequest(request), time.Now()) {
		fmt.Println(result.Err, result.Signer == directory.URL)
	}
	// Output: <nil> true
}

func ExampleSigner_Sign() {
	_, private, _ := ed25519.GenerateKey(nil)
	for _, legacy := range []bool{false, true} {
		request, _ := http.NewRequest(http.MethodGet, "https://site.example/page", nil)
		signer := webbotauth.Signer{Key: private, Agent: "https://agent.example", Legacy: legacy, Components: []string{"@method", "@path"}}
		if err := signer.Sign(request, time.Now()); err != nil {
			log.Print(err)
		}
		fmt.Println(request.Header.Get("Signature-Agent"))
	}
	// Output:
	// sig1="https://agent.example"
	// "https://agent.example"
}

func ExampleSignature_Base() {
	request, _ := http.NewRequest(http.MethodGet, "https://Site.example:443/find?q=two+words", nil)
	request.Header.Set("Signature-Input", `a=("@authority" "@query-param";name="q");created=1798185600`)
	request.Header.Set("Signature", "a=:AAAA:")
	signatures, _ := webbotauth.ParseSignatures(request.Header)
	base, _ := signatures[0].Base(webbotauth.FromRequest(request))
	fmt.Println(string(base))
	// Output:
	// "@authority": site.example
	// "@query-param";name="q": two%20words
	// "@signature-params": ("@authority" "@query-param";name="q");created=1798185600
}
