package verify

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

func TestDNSCheckPassesOnlyIfAKnownCrawlerConfirms(t *testing.T) {
	const address, name = "66.249.66.1", "crawl-66-249-66-1.googlebot.com"
	const bing = "msnbot-207-46-13-218.search.msn.com"
	for want, setup := range map[string]func(*testkit.DNS){
		name + "<nil>":        func(d *testkit.DNS) { d.Host(address, name) },
		bing + "<nil>":        func(d *testkit.DNS) { d.Host("207.46.13.218", bing) },
		"it has no name":      func(*testkit.DNS) {},
		"does not confirm":    func(d *testkit.DNS) { d.PTR(address, name) },
		"resolve recursively": func(d *testkit.DNS) { d.Fail(testkit.NotRecursive) },
	} {
		server := testkit.NewDNS(t)
		setup(server)
		host, err := open(t, config(t, server)).CheckCrawlerDNS(t.Context())
		testkit.Contains(t, fmt.Sprint(host, err), want)
	}
}

// signerRig is a signer with a directory on loopback, and a configuration that may reach only that.
type signerRig struct {
	webbotauth.Signer
	config  Config
	refuses atomic.Bool
	fetches atomic.Int64
}

func newSignerRig(t *testing.T) *signerRig {
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Must(t, err)
	keys, err := webbotauth.MarshalKeys(public)
	testkit.Must(t, err)
	r := new(signerRig)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		r.fetches.Add(1)
		if r.refuses.Load() {
			w.WriteHeader(http.StatusForbidden)
		}
		w.Write(keys)
	}))
	t.Cleanup(server.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	r.Signer = webbotauth.Signer{Key: private, Agent: server.URL}
	r.config = config(t, testkit.NewDNS(t))
	r.config.Signatures = SignatureConfig{
		AllowNetworks: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")},
		CAFile:        testkit.Write(t, t.TempDir(), "ca.pem", string(certificate)),
	}
	return r
}

func identifySigned(t *testing.T, v *Verifier, signer webbotauth.Signer) string {
	request, err := http.NewRequest(http.MethodGet, "https://site.example/", nil)
	testkit.Must(t, err)
	testkit.Must(t, signer.Sign(request, time.Now()))
	return summary(v.Identify(t.Context(), Request{Message: webbotauth.FromRequest(request)}))
}

func TestFailingDirectoryOfAKnownSignerIsReportedOnce(t *testing.T) {
	r := newSignerRig(t)
	r.refuses.Store(true)
	var log testkit.Log
	r.config.Log = log.Logger()
	v := open(t, r.config)
	v.KnowSigner(r.Agent)
	testkit.Equal(t, "signers before a request", len(v.Signers()), 0)
	identifySigned(t, v, r.Signer)
	identifySigned(t, v, webbotauth.Signer{Key: r.Key, Agent: "https://chatgpt.com"}) // offline, so it is not asked
	v.Update(t.Context())
	v.Update(t.Context())
	testkit.Equal(t, "warnings", log.Count("key directory failed"), 1)

	signers := v.Signers()
	testkit.Contains(t, signers[0].Error, r.Agent, "answered 403")
	testkit.Equal(t, "the signer that is off", signers[1],
		SignerStatus{Signer: "https://chatgpt.com", Source: "https://chatgpt.com" + webbotauth.DirectoryPath, Off: true})
}

func TestSignerCheckFetchesWhatOfflineAllows(t *testing.T) {
	r := newSignerRig(t)
	v := open(t, r.config)
	v.KnowSigner(r.Agent)
	check := func() SignerStatus {
		all := v.CheckSigners(t.Context())
		testkit.Contains(t, fmt.Sprint(all), "https://chatgpt.com")
		asked := slices.DeleteFunc(all, func(s SignerStatus) bool { return s.Off })
		testkit.Equal(t, "signers asked", len(asked), 1)
		return asked[0]
	}
	testkit.Equal(t, "keys", check().Keys, 1)
	r.refuses.Store(true)
	testkit.Contains(t, check().Error, "answered 403")
}

func TestNewCatalogueKeepsListsAnswersAndKeys(t *testing.T) {
	r := newSignerRig(t)
	v := open(t, r.config)
	v.KnowSigner(r.Agent)
	identify(t, v, "Googlebot", stranger)
	identifySigned(t, v, r.Signer)
	lookups := fmt.Sprint(v.DNSCounts())
	testkit.Write(t, r.config.RangesDir, "google-common-crawlers.json", "[")
	testkit.Write(t, r.config.RangesDir, "acme.txt", stranger)
	testkit.Must(t, os.Remove(r.config.Signatures.CAFile))

	acme := bots.Bot{ID: "acme", Class: bots.Common, Purpose: bots.Other, UserAgents: []string{"Acme"}}
	acme.Lists = []string{"acme"}
	catalogue, err := bots.Builtin().With([]bots.Bot{acme}, []bots.List{{ID: "acme"}})
	testkit.Must(t, err)
	next, err := v.WithCatalogue(catalogue)
	testkit.Must(t, err)
	next.Update(t.Context())

	testkit.Equal(t, "the new bot", identify(t, next, "Acme", stranger), "acme verified range")
	testkit.Equal(t, "a crawler", identify(t, next, "Googlebot", listed), "googlebot verified range")
	testkit.Equal(t, "an impostor", identify(t, next, "Googlebot", stranger), "googlebot spoofed")
	testkit.Equal(t, "a signer", identifySigned(t, next, r.Signer), "unlisted signed valid "+r.Agent)
	testkit.Equal(t, "look-ups", fmt.Sprint(next.DNSCounts()), lookups)
	testkit.Equal(t, "key fetches", r.fetches.Load(), 1)
	testkit.Equal(t, "the new bot, to the old Verifier", identify(t, v, "Acme", stranger), "- none")
}

func TestFailingListOfOneBotAffectsNoOtherAndOnlySearchListsNeverWait(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	c := config(t, nil)
	c.Sources = map[string]string{"keenablebot": server.URL + "/a", "bingbot": server.URL + "/b"}
	v := open(t, c)
	testkit.Equal(t, "an AI bot's list waits its turn", v.lists.Minor["keenablebot"], true)
	testkit.Equal(t, "a search crawler's list waits its turn", v.lists.Minor["bingbot"], false)
	v.Update(t.Context())
	v.Wait()
	testkit.Equal(t, "its own bot", identify(t, v, "KeenableBot", stranger), "keenablebot unverified list_unavailable")
	testkit.Equal(t, "another bot", identify(t, v, "Googlebot", stranger), "googlebot spoofed")
}
