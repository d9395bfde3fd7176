package e2e

// This tries the search promises on generated deployments. The PROXY protocol gives each
// connection the address of its last hop, and X-Forwarded-For is what the hops would write.

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify/bots"
)

const (
	sampledDeployments = 24
	sitesPerDeployment = 12
	sampledMaxRefusal  = 100 * time.Millisecond

	// Each access rule refuses with a status of its own, from this one up, so an answer shows its rule.
	firstRuleStatus = 460
)

// realCrawler is a search crawler at one of its own addresses.
type realCrawler struct {
	client
	id string
	// host is set if only DNS can prove the address.
	host string
}

var realCrawlers = []realCrawler{
	{client: googlebot, id: "googlebot"},
	{client: googlebot.from("203.0.113.50"), id: "googlebot", host: "crawl-203-0-113-50.googlebot.com"},
	{client: client{agent: "Mozilla/5.0 (compatible; bingbot/2.0)", ip: "192.0.2.65"}, id: "bingbot"},
	{client: client{agent: "Mozilla/5.0 (compatible; YandexBot/3.0)", ip: "203.0.113.51"}, id: "yandexbot", host: "a.yandex.ru"},
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

type proxyHop struct {
	ip      string
	trusted bool
}

type deployment struct {
	hops []proxyHop // from the client to Caddy
	// header, if set, is where the first hop names its client. It then starts X-Forwarded-For with itself.
	header string
	dnsUp  bool
	sites  []*sampledSite
}

func generateDeployment(random *rand.Rand, vocabulary *policy.Vocabulary) deployment {
	d := deployment{dnsUp: oneOf(random, true, false)}
	for i := range oneOf(random, 0, 1, 1, 2, 2) {
		// A CDN that botgate knows, one that it does not, or a private balancer.
		network := oneOf(random, "198.51.100.24", "203.0.113.7", "203.0.113.7", "10.0.0.1")
		d.hops = append(d.hops, proxyHop{ip: fmt.Sprint(network, i), trusted: oneOf(random, true, false)})
	}
	for i := range sitesPerDeployment {
		site := &sampledSite{host: fmt.Sprintf("site%d.example", i)}
		site.generate(random, vocabulary)
		d.sites = append(d.sites, site)
	}
	if len(d.hops) > 0 && !d.hops[0].trusted {
		d.header = oneOf(random, "", "Cf-Connecting-Ip", "Fly-Client-Ip")
	}
	return d
}

// canProve reports whether the deployment has all that it takes to verify a crawler.
func (d deployment) canProve(c realCrawler) bool {
	isHidden := slices.ContainsFunc(d.hops, func(hop proxyHop) bool { return !hop.trusted })
	return !isHidden && (c.host == "" || d.dnsUp)
}

type sampledSite struct {
	host string
	// block serves the pages. redirect, if set, is a block that leads to it, as from HTTP to HTTPS.
	block, redirect string
	// refusers are the access rules that refuse, in the order of their statuses.
	refusers []policy.Rule
}

func (s *sampledSite) generate(random *rand.Rand, vocabulary *policy.Vocabulary) {
	const page = "respond page 200\n"
	first := s.generateDirective(random, vocabulary)
	second := s.generateDirective(random, vocabulary)
	s.block = oneOf(random,
		first+page,
		"handle {\n"+first+page+"}\n",
		"error 404\nhandle_errors {\n"+first+page+"}\n",
		first+"handle {\n"+second+page+"}\n",
		first+"error 404\nhandle_errors {\n"+second+page+"}\n",
	)
	if oneOf(random, true, false) {
		s.redirect = oneOf(random, "", first, second) + "redir https://{host}{uri}\n"
	}
}

// generateDirective keeps the rules that load, so that long policies are common.
func (s *sampledSite) generateDirective(random *rand.Rand, vocabulary *policy.Vocabulary) string {
	text := fmt.Sprintf("botgate {\nrobots_file testdata/site/robots.txt\nmax_refusal %s\ndefaults %s\n",
		sampledMaxRefusal, oneOf(random, "on", "on", "off"))
	var rules []policy.Rule
	for range 1 + random.IntN(4) {
		rule := generateRule(random)
		if _, err := policy.New(vocabulary, append(rules, rule)); err != nil {
			continue
		}
		rules = append(rules, rule)
		text += fmt.Sprintln(rule.Action, rule.Matcher, strings.Join(rule.Who, " "), rule.Rate, s.generateOptions(random, rule))
	}
	return text + "}\n"
}

func generateRule(random *rand.Rand) policy.Rule {
	rule := policy.Rule{
		Action: oneOf(random, policy.Allow, policy.Deny, policy.Deny, policy.EnforceRobots,
			policy.Throttle, policy.Throttle, policy.Challenge, policy.Challenge),
		Matcher: oneOf(random, "", "", "/a"),
		Who: []string{oneOf(random, "any", "any", "any", "bots", "bots", "claimed", "verified", "unverified", "spoofed",
			"anonymous", "common", "operator:google", "search", "googlebot", "spoofed+search",
			"hosting", "country:us", "any+asn:14061", "network:all", "search+hosting")},
	}
	if random.IntN(3) == 0 {
		rule.Who = append(rule.Who, oneOf(random, "!search", "!search", "!verified", "!claimed+search", "!bingbot", "!country:de"))
	}
	if rule.Action == policy.Throttle {
		rule.Rate = oneOf(random, "1/d", "5/d") // no budget fills again during the test
	}
	return rule
}

func (s *sampledSite) generateOptions(random *rand.Rand, rule policy.Rule) string {
	var option string
	switch rule.Action {
	case policy.Deny, policy.EnforceRobots:
		option = fmt.Sprint("status ", firstRuleStatus+len(s.refusers))
		s.refusers = append(s.refusers, rule)
	case policy.Throttle:
		option = oneOf(random, "status 429", "status 503", "per site", "per network")
	case policy.Challenge:
		option = oneOf(random, "status 429", "status 503", "over 2/d")
	default:
		return ""
	}
	return "{\n" + option + "\n}"
}

// refusesByName reports whether a status is that of a rule which names a crawler, as a user reads the promise.
func (s *sampledSite) refusesByName(status int, c realCrawler) bool {
	index := status - firstRuleStatus
	if index < 0 || index >= len(s.refusers) {
		return false
	}
	return slices.ContainsFunc(s.refusers[index].Who, func(term string) bool {
		words := strings.Split(term, "+")
		return !strings.HasPrefix(term, "!") && (slices.Contains(words, "search") || slices.Contains(words, c.id))
	})
}

// trial is a deployment that runs.
type trial struct {
	deployment
	*server
	redirectAddr, resolver string
	// byPeer holds a client for each address that connections come from.
	byPeer map[string]*http.Client
	// seen counts the cases that have come up, to show that the sample reaches them.
	seen map[string]int
}

func startTrial(t *testing.T, d deployment, seen map[string]int) *trial {
	resolver := testkit.NewDNS(t)
	for _, c := range realCrawlers {
		if c.host != "" {
			resolver.Host(c.ip, c.host)
		}
	}
	if !d.dnsUp {
		resolver.Fail(dns.RcodeServerFailure)
	}

	c := config{
		options: geoOption(t) + "\nnetwork all 0.0.0.0/0\ndns_timeout 10s\nresolvers " + resolver.Addr,
		global: "log decisions {\ninclude botgate.decisions\noutput file HOME/decisions.log\n}\n" +
			"log access {\ninclude http.log.access\noutput file HOME/access.log\n}",
		proxies: "listener_wrappers {\nproxy_protocol {\nallow 127.0.0.1/32\n}\n}\n",
	}
	var trusted []string
	for _, hop := range d.hops {
		if hop.trusted {
			trusted = append(trusted, hop.ip+"/32")
		}
	}
	if trusted != nil {
		c.proxies += "trusted_proxies_strict\ntrusted_proxies static " + strings.Join(trusted, " ")
	}
	redirectAddr := testkit.FreeAddr(t)
	for _, site := range d.sites {
		c.blocks += fmt.Sprintf("http://%s:PORT {\nlog\n%s}\n", site.host, site.block)
		if site.redirect != "" {
			c.blocks += fmt.Sprintf("http://%s {\nlog\n%s}\n", strings.Replace(redirectAddr, "127.0.0.1", site.host, 1), site.redirect)
		}
	}
	return &trial{deployment: d, server: startChallenging(t, c), redirectAddr: redirectAddr, resolver: resolver.Addr, byPeer: map[string]*http.Client{}, seen: seen}
}

// from returns the server as it is reached by connections from an address.
func (r *trial) from(peer string) *server {
	if r.byPeer[peer] == nil {
		transport := &http.Transport{DialContext: func(_ context.Context, network, addr string) (net.Conn, error) {
			conn, err := net.Dial(network, addr)
			if err == nil {
				_, err = fmt.Fprintf(conn, "PROXY TCP4 %s 127.0.0.1 1 80\r\n", peer)
			}
			return conn, err
		}}
		r.t.Cleanup(transport.CloseIdleConnections)
		r.byPeer[peer] = &http.Client{Transport: transport, CheckRedirect: r.http.CheckRedirect}
	}
	reached := *r.server
	reached.http = r.byPeer[peer]
	return &reached
}

// visit asks for a page through the hops, and follows the site's redirect if it has one.
func (r *trial) visit(c client, method string, site *sampledSite, path string) reply {
	chain := []string{c.ip}
	for _, hop := range r.hops {
		chain = append(chain, hop.ip)
	}
	last := len(chain) - 1
	s := r.from(chain[last])
	ask := func(addr string) reply {
		request := s.request(c.from(strings.Join(chain[:last], ", ")), path, "Host: "+site.host, "Accept: text/html")
		if r.header != "" {
			request.Header.Set(r.header, c.ip)
			request.Header["X-Forwarded-For"] = chain[1:last]
		}
		request.Method = method
		request.URL.Host = addr
		return s.send(request)
	}
	if site.redirect != "" {
		if answer := ask(r.redirectAddr); answer.status != http.StatusFound {
			return answer
		}
	}
	return ask(r.addr)
}

// isChallenge works for HEAD too: nothing else on these sites is HTML.
func isChallenge(r reply) bool { return strings.HasPrefix(r.header.Get("Content-Type"), "text/html") }

// crawl is one crawler's interest in one page.
type crawl struct {
	crawler realCrawler
	site    *sampledSite
	path    string
}

func (r *trial) fail(c crawl, problem string) {
	r.t.Helper()
	r.t.Fatalf("%s\ncrawler: %+v\npath: %s\nhops: %+v\nDNS up: %v\nsite:\n%sredirecting block:\n%s",
		problem, c.crawler, c.path, r.hops, r.dnsUp, c.site.block, c.site.redirect)
}

// isSlowed sends a crawler's request, checks the answer, and reports whether it was told to come back.
func (r *trial) isSlowed(c crawl, method string) bool {
	answer := r.visit(c.crawler.client, method, c.site, c.path)
	switch {
	case isChallenge(answer):
		r.fail(c, method+" was challenged")
	case answer.status == http.StatusTooManyRequests, answer.status == http.StatusServiceUnavailable:
		return true
	case c.site.refusesByName(answer.status, c.crawler):
		r.seen["a refusal by name"]++
	case answer.status != http.StatusOK:
		r.fail(c, fmt.Sprintf("%s got %d %q, from no rule that names the crawler", method, answer.status, answer.body))
	}
	return false
}

// comeBack asks again for a page that was refused more than max_refusal ago.
func (r *trial) comeBack(c crawl) {
	r.isSlowed(c, http.MethodHead) // this must not use up the page's turn
	isProven := r.canProve(c.crawler)
	if !r.isSlowed(c, http.MethodGet) {
		r.seen[fmt.Sprint("a wait that ended, proven: ", isProven)]++
		return
	}
	if isProven {
		r.fail(c, "a verified crawler waits past max_refusal")
	}
	// Budgets only shrink here, so what this client gets now it would have got a moment ago.
	unnamed := r.visit(client{agent: "Kettle/1.0", ip: c.crawler.ip}, http.MethodGet, c.site, c.path)
	if unnamed.status == http.StatusOK {
		r.fail(c, "the crawler waits past max_refusal for a page that a client with no name gets")
	}
	if isChallenge(unnamed) {
		r.seen["a challenge of a client with no name"]++
	}
}

func (r *trial) crawlEverything() {
	var waiting []crawl
	for _, site := range r.sites {
		for _, crawler := range realCrawlers {
			for _, path := range []string{"/a", "/b", "/private/"} {
				// Each crawler has pages of its own, since two of them are the same bot.
				c := crawl{crawler: crawler, site: site, path: path + "?for=" + crawler.ip}
				r.isSlowed(c, http.MethodHead)
				if r.isSlowed(c, http.MethodGet) {
					waiting = append(waiting, c)
				}
			}
		}
	}
	time.Sleep(sampledMaxRefusal + 10*time.Millisecond) // the binary keeps its own clock
	for _, c := range waiting {
		r.comeBack(c)
	}
}

// compareWithAudit sends impostors too, and then has the audit judge the access log, with and without the rules.
func (r *trial) compareWithAudit() {
	for _, site := range r.sites {
		for _, c := range []client{impostor, gptbot, gptbot.from(impostor.ip)} {
			r.visit(c, http.MethodGet, site, "/")
		}
	}
	r.End(os.Interrupt)

	// A block that only redirects may have no gate, so the lines are those that both logs have.
	live := map[string]int{}

	for _, d := range parseDecisions(string(testkit.Read(r.t, filepath.Join(r.home, "decisions.log")))) {
		if d.Bot == "" {
			continue
		}
		verdict := d.Verdict
		if d.Doubt != "" {
			verdict = "unverified"
		}
		live[d.Bot+" "+verdict]++

	}
	var lines string
	for line := range strings.Lines(string(testkit.Read(r.t, filepath.Join(r.home, "access.log")))) {
		isUngated := slices.ContainsFunc(r.sites, func(s *sampledSite) bool {
			return strings.HasPrefix(s.redirect, "redir") && strings.Contains(line, `"host":"`+s.host) && strings.Contains(line, `"status":302`)
		})
		if !isUngated {
			lines += line
		}
	}
	log := testkit.Write(r.t, r.home, "gated.log", lines)

	plain := []string{"--offline", "--ranges-dir", "testdata/ranges", "--resolver", r.resolver}
	for _, flags := range [][]string{plain, {"--config", r.path}} {
		audited := map[string]int{}
		for _, b := range auditJSON(r.t, append(flags, log)...).Bots {
			for verdict, n := range map[string]int{"verified": b.Verified, "unverified": b.Unverified, "spoofed": b.Spoofed} {
				if n > 0 {
					audited[b.Bot+" "+verdict] = n
				}
			}
		}
		testkit.Equal(r.t, fmt.Sprintf("verdicts with %s behind %+v %s", flags[0], r.hops, r.header), fmt.Sprint(audited), fmt.Sprint(live))
	}
}

func TestNoDeploymentWrongsARealSearchCrawlerAndTheAuditAgrees(t *testing.T) {
	t.Parallel()
	vocabulary := policy.NewVocabulary(bots.Builtin())
	seen := map[string]int{}
	ran := 0
	for seed := range uint64(sampledDeployments) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			ran++
			d := generateDeployment(rand.New(rand.NewPCG(seed, 0)), vocabulary)
			trial := startTrial(t, d, seen)
			trial.crawlEverything()
			trial.compareWithAudit()
		})
	}
	t.Log(seen)
	if ran == sampledDeployments {
		testkit.Equal(t, "kinds of case that the sample reached", len(seen), 4)
	}
}
