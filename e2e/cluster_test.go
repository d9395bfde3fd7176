//go:build unix

package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/botgate/botgate/internal/testkit"
)

func (s *server) awaitStore(up float64) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprint("botgate_store_up is ", up), func() bool { return s.metric("botgate_store_up") == up })
}

func TestTwoNodesShareBudgetsNoncesRefusalsAndBrakes(t *testing.T) {
	t.Parallel()
	agent := newAgent(t)
	c := config{options: agent.asBot() + "\nstore redis://" + testkit.NewRedis(t).Addr, rules: "throttle gptbot 10/h\nthrottle search 1/d"}
	a := start(t, c)
	c.rules += "\nmax_refusal 1ms"
	b := start(t, c)

	admitted := 0
	for i := range 30 {
		if []*server{a, b}[i%2].get(gptbot, "/").status == 200 {
			admitted++
		}
	}
	testkit.Equal(t, "admitted", admitted, 10)

	request := sign(t, agent.Signer, a.request(person, "/", "Host: site.example"))
	first, _ := a.decide(request)
	request.URL.Host = b.addr
	second, _ := b.decide(request)
	testkit.Equal(t, "decisions", first+", "+second, fmt.Sprintf("200 acme verified signature valid %s, 200 acme unverified replayed unverified %[1]s", agent.Agent))

	a.expect(googlebot, "/page", 200, 429)
	time.Sleep(5 * time.Millisecond) // past b's max_refusal, on the binary's own clock
	testkit.Equal(t, "on the other node", b.expectDecision(googlebot, "/page", "200 googlebot verified range").Rule, "max_refusal")

	a.mustBrake("chatgpt-user", "--for", "1h")
	testkit.Eventually(t, "the brake spreads", func() bool { return b.get(chatgptUser, "/").status == 503 })
	b.mustBrake("--lift", "chatgpt-user")
	testkit.Eventually(t, "the lift spreads", func() bool { return a.get(chatgptUser, "/").status == 200 })
}

func TestStoreThatDiesOrFreezesUnderLoadFailsNoRequest(t *testing.T) {
	t.Parallel()
	store := testkit.NewRedis(t)
	c := config{options: "store redis://" + store.Addr, rules: "throttle bots 20/s", global: quietDecisions}
	nodes := []*server{start(t, c), start(t, c)}
	statuses := load(t, func(i int) int { return nodes[i%2].get(googlebot, "/").status }, func(progress func()) {
		for _, outage := range [][2]func(){
			{store.Kill, store.Start},
			{func() { store.Signal(syscall.SIGSTOP) }, func() { store.Signal(syscall.SIGCONT) }},
		} {
			for i, step := range outage {
				progress()
				step()
				for _, node := range nodes {
					node.awaitStore(float64(i))
				}
			}
		}
	})
	t.Log(statuses)
	testkit.Equal(t, "only 200s and 429s", len(statuses), 2)
	testkit.Above(t, "only 200s and 429s", statuses[200], 0)
	testkit.Above(t, "only 200s and 429s", statuses[429], 0)
}

func TestStoreThatIsDownAtStartIsJoinedLater(t *testing.T) {
	t.Setenv("STORE_PASSWORD", "p@ss/w:rd %")
	store := testkit.NewRedis(t, "--requirepass", "p@ss/w:rd %")
	store.Kill()
	s := start(t, config{options: "store redis://:{env.STORE_PASSWORD}@" + store.Addr, rules: "throttle gptbot 1/h"})
	s.expect(gptbot, "/", 200, 429)
	s.awaitLog("the store is unavailable")
	s.reload()
	store.Start()
	s.awaitLog("the store is back")
	testkit.Equal(t, "lines about the outage", s.Log.Count("connection refused"), 1)
	testkit.Equal(t, "the password is logged", s.Log.Count("w:rd")+s.Log.Count("w%3Ard"), 0)
}

func TestOnlyPacedOrSignedRequestsTouchTheStore(t *testing.T) {
	t.Parallel()
	store := testkit.NewRedis(t)
	s := start(t, config{options: "store redis://" + store.Addr, rules: "throttle /search bots 5/s"})
	inspector := redis.NewClient(&redis.Options{Addr: store.Addr})
	defer inspector.Close()
	// A node tries its scripts before it joins, and reads the brakes after.
	testkit.Eventually(t, "the node has joined", func() bool {
		stats := inspector.Info(t.Context(), "commandstats").Val()
		return strings.Contains(stats, "cmdstat_smembers:") && !strings.Contains(stats, "cmdstat_smembers:calls=1,")
	})
	testkit.Must(t, inspector.ConfigResetStat(t.Context()).Err())
	scriptsRun := func() bool {
		return strings.Contains(inspector.Info(t.Context(), "commandstats").Val(), "cmdstat_eval")
	}
	for _, c := range []client{person, googlebot, gptbot, impostor} {
		s.get(c, "/")
	}
	testkit.Equal(t, "touched", scriptsRun(), false)
	s.get(gptbot, "/search")
	testkit.Equal(t, "touched by a paced request", scriptsRun(), true)
}

func TestStoreOverTLS(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the test trusts its certificate through SSL_CERT_FILE, which needs Linux")
	}
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	der, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	testkit.Must(t, err)
	dir, addr := t.TempDir(), testkit.FreeAddr(t)
	cert := testkit.Write(t, dir, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})))
	key := testkit.Write(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	testkit.NewRedis(t, "--tls-port", strings.TrimPrefix(addr, "127.0.0.1:"), "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no")
	t.Setenv("SSL_CERT_FILE", cert)

	c := config{options: "store rediss://" + addr}
	a, b := start(t, c), start(t, c)
	a.mustBrake("gptbot", "--for", "1h")
	testkit.Eventually(t, "the brake spreads", func() bool { return b.get(gptbot, "/").status == 503 })
	testkit.Contains(t, botgate(t, "doctor", "--config", a.path), "ok    store")
}
