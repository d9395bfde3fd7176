package verify

import (
	"crypto/ed25519"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

const listed, stranger, edge, shared = "192.0.2.1", "203.0.113.1", "198.51.100.1", "198.51.100.200"

func config(t *testing.T, server *testkit.DNS) Config {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"google-common-crawlers.json": `["192.0.2.0/28", "10.9.0.0/24"]`, "Cloudflare-V4.TXT": edge, "google-user-triggered-fetchers-google.txt": "192.0.2.64",
		"google-user-triggered-fetchers.txt": shared, "google-user-triggered-agents.txt": listed, "amazonbot.txt": listed, "telegram.txt": listed, "gptbot.json": "<html>",
	} {
		testkit.Write(t, dir, name, content)
	}
	c := Config{Offline: true, RangesDir: dir, DNSTimeout: 10 * time.Second}
	if server != nil {
		c.Resolvers = []string{server.Addr}
	}
	return c
}

func open(t *testing.T, c Config) *Verifier {
	v, err := New(c)
	testkit.Must(t, err)
	return v
}

func summary(id Identity) string {
	bot := "-"
	if id.Bot != nil {
		bot = id.Bot.ID
	}
	return strings.Join(strings.Fields(strings.Join([]string{bot, id.Verdict.String(), string(id.Proof), string(id.Reason), string(id.Signature), id.Signer}, " ")), " ")
}

func identify(t *testing.T, v *Verifier, ua, ip string) string {
	addr, _ := netip.ParseAddr(ip)
	return summary(v.Identify(t.Context(), Request{UserAgent: ua, Addr: addr, IsProxy: func(a netip.Addr) bool { return a.String() == "203.0.113.99" }}))
}

func TestVerdictsByAddress(t *testing.T) {
	server := testkit.NewDNS(t)
	server.Host("203.0.113.2", "crawl-203-0-113-2.googlebot.com")
	server.Host("203.0.113.3", "google-proxy-203-0-113-3.google.com")
	server.Host("203.0.113.4", "4.113.0.203.gae.googleusercontent.com")
	server.Host("203.0.113.5", "a.crawl.amazonbot.amazon")
	server.PTR("203.0.113.6", "a.crawl.baidu.com")
	v := open(t, config(t, server))
	for _, c := range [][3]string{
		{"curl/8", stranger, "- none"},
		{"AcmeBot", "10.0.0.1", "unlisted unverified no_method"},
		{"YisouSpider", "10.0.0.1", "yisouspider unverified proxy_address"},
		{"Bravebot", "10.0.0.1", "bravebot unverified no_method"},
		{"Googlebot", listed, "googlebot verified range"},
		{"Googlebot", "::ffff:" + listed, "googlebot verified range"},
		{"Googlebot", "10.9.0.1", "googlebot verified range"},
		{"Googlebot", "203.0.113.2", "googlebot verified dns"},
		{"Googlebot", stranger, "googlebot spoofed"},
		{"Googlebot", "203.0.113.3", "googlebot spoofed"},
		{"Googlebot", shared, "googlebot spoofed"},
		{"Googlebot", edge, "googlebot unverified proxy_address"},
		{"Googlebot", "203.0.113.99", "googlebot unverified proxy_address"},
		{"Googlebot", "100.64.0.1", "googlebot unverified proxy_address"},
		{"Googlebot", "fe80::1", "googlebot unverified proxy_address"},
		{"Googlebot", "@", "googlebot unverified proxy_address"},
		{"FeedFetcher-Google", "203.0.113.3", "feedfetcher-google verified dns"},
		{"FeedFetcher-Google", "203.0.113.4", "feedfetcher-google unverified no_match"},
		{"FeedFetcher-Google", shared, "feedfetcher-google unverified no_match"},
		{"Amazonbot", "203.0.113.5", "amazonbot unverified no_match"},
		{"Amazonbot", stranger, "amazonbot spoofed"},
		{"Baiduspider", "203.0.113.6", "baiduspider unverified no_match"},
		{"Baiduspider", stranger, "baiduspider spoofed"},
		{"TelegramBot", stranger, "telegrambot unverified no_match"},
		{"archive.org_bot", "207.241.224.1", "archive-org-bot unverified no_match"},
		{"GPTBot", stranger, "gptbot unverified list_unavailable"},
		{"ClaudeBot", stranger, "claudebot unverified no_method"},
	} {
		testkit.Equal(t, c[0]+" from "+c[1], identify(t, v, c[0], c[1]), c[2])
	}
}

func TestOurFailuresNeverMakeAClientSpoofed(t *testing.T) {
	server := testkit.NewDNS(t)
	server.Fail(dns.RcodeServerFailure)
	v := open(t, config(t, server))
	testkit.Equal(t, "listed", identify(t, v, "Googlebot", listed), "googlebot verified range")
	testkit.Equal(t, "queries for a listed address", server.Queries(), 0)
	testkit.Equal(t, "DNS down", identify(t, v, "Googlebot", stranger), "googlebot unverified dns_error")

	c := config(t, nil)
	testkit.Equal(t, "DNS off", identify(t, open(t, c), "Googlebot", stranger), "googlebot spoofed")
	old := Request{UserAgent: "Googlebot", Addr: netip.MustParseAddr(stranger), Time: time.Now().Add(-31 * 24 * time.Hour)}
	testkit.Equal(t, "an old line", summary(open(t, c).Identify(t.Context(), old)), "googlebot unverified old_log")
	testkit.Write(t, c.RangesDir, "Cloudflare-V4.TXT", "")
	testkit.Equal(t, "no CDN list", identify(t, open(t, c), "Googlebot", stranger), "googlebot unverified list_unavailable")
}

func TestRealHostNames(t *testing.T) {
	claims := map[string]string{
		"Google crawler": "Googlebot", "Google special-crawler": "AdsBot-Google", "Google user-triggered": "Google-Read-Aloud",
		"Bing crawler": "bingbot/2", "Yandex crawler": "YandexBot", "Baidu crawler": "Baiduspider", "Seznam crawler": "SeznamBot", "Apple crawler": "Applebot",
		"Naver crawler": "Yeti/1", "Mojeek crawler": "MojeekBot", "Common Crawl crawler": "CCBot", "Petal crawler": "PetalBot", "Ahrefs crawler": "AhrefsBot",
	}
	server := testkit.NewDNS(t)
	v := open(t, Config{Offline: true, Resolvers: []string{server.Addr}, DNSTimeout: 10 * time.Second})
	for _, e := range testkit.JSON[struct {
		Examples []struct{ IP, PTR, Operator, Kind string }
	}](t, "rdns.json").Examples {
		if e.PTR != "" {
			server.Host(e.IP, e.PTR)
		}
		if ua := claims[e.Operator+" "+e.Kind]; ua != "" {
			testkit.Contains(t, identify(t, v, ua, e.IP), " verified dns")
		}
		if e.Operator+" "+e.Kind != "Google crawler" {
			testkit.Equal(t, "Googlebot at "+e.PTR, identify(t, v, "Googlebot", e.IP), "googlebot spoofed")
		}
	}
}

func TestVerdictsBySignature(t *testing.T) {
	const chatgpt, google, acme = "https://chatgpt.com", "https://agent.bot.goog", "https://acme.example"
	public, private, _ := ed25519.GenerateKey(nil)
	directory, _ := webbotauth.MarshalKeys(public)
	path := testkit.Write(t, t.TempDir(), "keys.json", string(directory))
	c, replay := config(t, nil), false
	c.Signatures = SignatureConfig{
		KeyFiles: map[string]string{chatgpt: path, google: path, acme: path},
		FirstUse: func(time.Time, Nonce) bool { return !replay },
	}
	v := open(t, c)
	for _, c := range []struct{ ua, ip, agents, fault, want string }{
		{"Chrome", stranger, chatgpt, "", "chatgpt-agent verified signature valid " + chatgpt},
		{"AcmeBot", stranger, acme + " " + chatgpt, "", "chatgpt-agent verified signature valid " + chatgpt},
		{"Chrome", stranger, acme, "", "unlisted signed valid " + acme},
		{"Google-Agent", stranger, chatgpt + " " + google, "", "google-agent verified signature valid " + google},
		{"Googlebot", stranger, google, "", "googlebot spoofed valid " + google},
		{"Googlebot", listed, acme, "", "googlebot verified range valid " + acme},
		{"Slackbot", stranger, acme, "", "slackbot unverified no_method valid " + acme},
		{"Chrome", stranger, "https://other.example", "", "unlisted unverified unknown_signer unverified"},
		{"Chrome", stranger, "https://muse.ai", "", "unlisted unverified key_unavailable unverified"},
		{"Chrome", stranger, chatgpt, "replay", "chatgpt-agent unverified replayed unverified " + chatgpt},
		{"Google-Agent", listed, google, "replay", "google-agent verified range replayed unverified " + google},
		{"Google-Agent", stranger, google, "replay", "google-agent spoofed replayed unverified " + google},
		{"Chrome", stranger, chatgpt, "host", "unlisted spoofed bad_signature invalid"},
		{"Slackbot", stranger, chatgpt, "host", "slackbot spoofed bad_signature invalid"},
		{"Googlebot", listed, chatgpt, "host", "googlebot verified range bad_signature invalid"},
		{"Googlebot", edge, chatgpt, "host", "googlebot unverified proxy_address invalid"},
	} {
		r, _ := http.NewRequest(http.MethodGet, "https://site.example/", nil)
		for i, agent := range strings.Fields(c.agents) {
			testkit.Must(t, (&webbotauth.Signer{Key: private, Agent: agent, Label: "ab"[i : i+1]}).Sign(r, time.Now()))
		}
		if replay = c.fault == "replay"; c.fault == "host" {
			r.Host = "other.example"
		}
		got := v.Identify(t.Context(), Request{UserAgent: c.ua, Addr: netip.MustParseAddr(c.ip), Message: webbotauth.FromRequest(r)})
		testkit.Equal(t, c.ua+" "+c.agents+" "+c.fault, summary(got), c.want)
	}
}

func TestCacheCarriesListsAndAnswersToTheNextVerifier(t *testing.T) {
	server := testkit.NewDNS(t)
	c := config(t, server)
	c.Cache = new(Cache)
	identify(t, open(t, c), "Googlebot", stranger)
	testkit.Write(t, c.RangesDir, "google-common-crawlers.json", "[")
	testkit.Equal(t, "verdict", identify(t, open(t, c), "Googlebot", stranger), "googlebot spoofed")
	testkit.Equal(t, "queries", server.Queries(), 1)
}

func TestCatalogueSignersAreInTheirNormalForm(t *testing.T) {
	for _, bot := range bots.Builtin().Bots() {
		for _, signer := range bot.Signers {
			agent, _ := webbotauth.ParseAgent(signer)
			testkit.Equal(t, bot.ID, agent.Signer, signer)
		}
	}
}
