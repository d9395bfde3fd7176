package e2e

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// startNginx puts a site's server block behind the gate by the steps in the docs.
// It returns the address at which the site has TLS.
func startNginx(front *server, local *strings.Replacer, site string) (secure string) {
	t := front.t
	secure = testkit.FreeAddr(t)
	inner := func(addr string) string { return strings.Replace(addr, "127.0.0.1", "127.0.0.2", 1) }
	certificate, key := writeCertificate(t)
	ours := strings.NewReplacer(
		"listen 80", "listen "+front.addr, "listen 443", "listen "+secure,
		"127.0.0.2:80", inner(front.addr), "127.0.0.2:443", inner(secure),
		"/etc/ssl/example.com.crt", certificate, "/etc/ssl/example.com.key", key, "example.com", "_",
	)
	step := func(phrase string) string {
		return local.Replace(ours.Replace(documented(t, proxiesPage, "nginx", phrase)))
	}
	testkit.Nginx(t, front.addr, fmt.Sprintf("add_header X-Once 1;\n%s\nserver {\n%s\nssl_certificate %s;\nssl_certificate_key %s;\n%s\n}",
		step("upstream gate"), step("listen 127.0.0.2"), certificate, key, site))
	return secure
}

func writeCertificate(t *testing.T) (certificate, key string) {
	example := httptest.NewTLSServer(nil)
	defer example.Close()
	pair := example.TLS.Certificates[0]
	keyBytes, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	testkit.Must(t, err)
	write := func(kind string, data []byte) string {
		return testkit.Write(t, t.TempDir(), "pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	return write("CERTIFICATE", pair.Certificate[0]), write("PRIVATE KEY", keyBytes)
}

// existingSite is a server block as owners have them, but for its listen lines.
const existingSite = `
root ROOT;
index index.php;
client_max_body_size 3m;
error_page 404 /missing.html;
rewrite ^/old/(.*)$ /new/$1 last;
location / { try_files $uri $uri/ /index.php?$args; }
location /static/ { expires 1d; }
location /new/ { rewrite ^/new/(.*)$ /index.php?page=$1 last; }
location = /moved { return 301 /static/a.css; }
location /protected/ { internal; }
location /local/ { allow 127.0.0.1; deny all; }
location /api/ {
	proxy_pass http://APP;
	proxy_http_version 1.1;
	proxy_set_header Upgrade $http_upgrade;
	proxy_set_header Connection $http_connection;
}
location ~ \.php$ {
	fastcgi_pass PHP;
	fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name;
	fastcgi_param REQUEST_METHOD $request_method;
	fastcgi_param CONTENT_LENGTH $content_length;
	fastcgi_param SEEN "$scheme $remote_addr $request_method $request_uri $fastcgi_script_name $args";
}`

func TestAnExistingNginxSiteGoesBehindTheGateByTheDocs(t *testing.T) {
	t.Parallel()
	gate, front, root := newServer(t), newServer(t), t.TempDir()
	const script = `<?php echo $_SERVER["SEEN"], " ", strlen(file_get_contents("php://input"));`
	for name, content := range map[string]string{
		"index.php": script, "admin.php": script, "static/a.css": "style", "missing.html": "not here",
		"protected/a.txt": "secret", "local/a.txt": "secret", "robots.txt": disallowPrivate,
	} {
		testkit.Write(t, root, name, content)
	}
	app := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			w.Header().Set("Upgrade", "websocket")
			w.Header().Set("Connection", "upgrade")
			w.WriteHeader(http.StatusSwitchingProtocols)
			return
		}
		fmt.Fprint(w, r.RequestURI)
	})
	local := strings.NewReplacer("10.0.0.0/8", "127.0.0.1/32", ":9000", ":"+gate.port())
	secure := startNginx(front, local, strings.NewReplacer("ROOT", root, "APP", app, "PHP", testkit.PHP(t)).Replace(existingSite))
	caddyfile := documented(t, proxiesPage, "caddyfile", "botgate_forward_auth")
	site := "https://" + strings.Replace(secure, "127.0.0.1", "127.0.0.2", 1)
	gate.startWhole(local.Replace(strings.Replace(caddyfile, "http://app:3000", site, 1)), "")

	var asked []string
	for target, want := range map[string]string{
		"/":                "200 http 192.0.2.1 GET / /index.php  0",
		"/admin.php?a=1":   "200 http 192.0.2.1 GET /admin.php?a=1 /admin.php a=1 0",
		"/pretty/url?a=1":  "200 http 192.0.2.1 GET /pretty/url?a=1 /index.php a=1 0",
		"/old/page":        "200 http 192.0.2.1 GET /old/page /index.php page=page 0",
		"/static/a.css":    "200 style",
		"/static/b.css":    "404 not here",
		"/protected/a.txt": "404 not here",
		"/local/a.txt":     "403 ",
		"/api/a%2Fb//c":    "200 /api/a%2Fb//c",
		"/moved":           "301 ",
	} {
		r := front.get(googlebot, target)
		testkit.Contains(t, fmt.Sprint(r.status, " ", r.body), want)
		front.expect(impostor, target, 403)
		asked = append(asked, target)
	}
	gate.settle()
	judged := map[string]int{}
	for _, r := range gate.decisions(0) {
		if r.Verdict == "verified" {
			judged[r.URI]++
		}
	}
	for _, target := range asked {
		testkit.Equal(t, "checks of "+target, judged[target], 1)
	}
	testkit.Equal(t, "URLs checked", len(judged), len(asked))

	moved := front.get(person, "/moved")
	testkit.Equal(t, "the redirect", moved.header.Get("Location"), "http://"+front.addr+"/static/a.css")
	testkit.Equal(t, "the http block's header", fmt.Sprint(moved.header["X-Once"]), "[1]")
	testkit.Contains(t, front.get(gptbot, "/robots.txt").body, "User-agent: GPTBot", disallowPrivate)

	for size, want := range map[int]string{2 << 20: "200 http 203.0.113.1 POST /admin.php /admin.php  2097152", 4 << 20: "413 "} {
		upload := front.request(person, "/admin.php")
		upload.Method = http.MethodPost
		upload.ContentLength = int64(size)
		upload.Body = io.NopCloser(strings.NewReader(strings.Repeat("a", size)))
		r := front.send(upload)
		testkit.Contains(t, fmt.Sprint(r.status, " ", r.body), want)
	}
	testkit.Equal(t, "a WebSocket", front.raw("GET /api/ HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n"), 101)

	conn, err := tls.Dial("tcp", secure, &tls.Config{InsecureSkipVerify: true})
	testkit.Must(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "GET /a HTTP/1.0\r\nHost: a\r\nX-Forwarded-For: 203.0.113.1\r\nBotgate-Client: 192.0.2.1\r\n\r\n")
	answer, _ := io.ReadAll(bufio.NewReader(conn))
	testkit.Contains(t, string(answer), "https 203.0.113.1 GET /a /index.php")
}
