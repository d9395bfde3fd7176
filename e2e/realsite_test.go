package e2e

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/testkit"
)

// wholePage has every sort of part. When all have loaded or failed, it shows and reports which failed.
const wholePage = `<!doctype html>
<meta name="referrer" content="strict-origin">
<link rel="stylesheet" href="/a.css">
<p>Tea</p><video src="/a.wav" preload="auto"></video>
<div style="height: 4000px"></div>IMAGES
<a id="file" href="/a.zip" download>file</a>
<form method="post" action="/posted"><button id="send">Send</button></form>
<script type="module">
const when = (target, good) => new Promise((yes, no) => { target.addEventListener(good, yes); target.onerror = no })
const ok = async answer => { if (!(await answer).ok) throw 0 }
const checks = {
  style: async () => { if (getComputedStyle(document.body).margin != "7px") throw 0 },
  module: () => import("/a.js"),
  images: () => Promise.all([...document.images].map(image => {
    image.scrollIntoView()
    return image.complete ? image.decode() : when(image, "load")
  })),
  fetch: () => ok(fetch("/shoes?sort=price")),
  post: () => ok(fetch("/cart", {method: "POST", body: "tea"})),
  video: () => (video => video.readyState || (video.error ? Promise.reject() : when(video, "loadedmetadata")))(document.querySelector("video")),
  socket: () => when(new WebSocket("ws://" + location.host + "/socket"), "message"),
  worker: () => navigator.serviceWorker?.register("/worker.js", {scope: "/offline/"}).catch(error => {
    if (!/denied|insecure/.test(error.message)) throw error // without cookies there are none
  }),
}
const failed = []
const late = new Promise((_, no) => setTimeout(no, 20000))
await Promise.all(Object.keys(checks).map(async name => { try { await Promise.race([checks[name](), late]) } catch { failed.push(name) } }))
document.getElementById("file").click()
await fetch("/report?failed=" + failed.join("-"))
document.body.prepend("failed [" + failed + "]")
</script>`

var siteFiles = map[string][2]string{
	"/a.css":     {"text/css", `@import "/b.css"; @font-face { font-family: a; src: url(/a.woff2) } p { font-family: a; background: url(/back) }`},
	"/b.css":     {"text/css", "body { margin: 7px }"},
	"/a.js":      {"text/javascript", `import "/b.js"`},
	"/b.js":      {"text/javascript", ""},
	"/worker.js": {"text/javascript", ""},
	"/a.woff2":   {"font/woff2", "not drawn"},
	"/a.zip":     {"application/zip", "PK"},
	"/back":      {"image/svg+xml", logo},
	"/picture":   {"image/svg+xml", logo},
	"/a.wav": {"audio/wav", "RIFF\x64\x1f\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x40\x1f\x00\x00\x01\x00\x08\x00" +
		"data\x40\x1f\x00\x00" + strings.Repeat("\x80", 8000)},
	"/shoes":      {"application/json", "{}"},
	"/cart":       {"application/json", "{}"},
	"/report":     {"text/plain", ""},
	"/robots.txt": {"text/plain", ""},
}

const logo = `<svg xmlns="http://www.w3.org/2000/svg" width="48" height="48"><circle cx="24" cy="24" r="22" fill="#c64"/></svg>`

// realSite serves wholePage, and remembers the latest request for each host and path.
type realSite struct {
	addr string
	seen sync.Map
}

func newRealSite(t *testing.T) *realSite {
	s := new(realSite)
	s.addr = upstream(t, s.serve)
	return s
}

func (s *realSite) serve(w http.ResponseWriter, r *http.Request) {
	s.seen.Store(netaddr.CanonicalHost(r.Host)+r.URL.Path, r.Clone(r.Context()))
	w.Header().Set("Content-Type", "text/html")
	file, isFile := siteFiles[r.URL.Path]
	switch path := r.URL.Path; {
	case isFile:
		w.Header().Set("Content-Type", file[0])
		fmt.Fprint(w, file[1])
	case path == "/socket":
		websocket.Handler(func(conn *websocket.Conn) {
			fmt.Fprint(conn, "hello")
			_, _ = io.Copy(io.Discard, conn)
		}).ServeHTTP(w, r)
	case path == "/whole" || path == "/posted":
		var images strings.Builder
		for i := range 100 {
			fmt.Fprintf(&images, `<img width="4" src="/picture?%s%d" loading="%s">`, path, i, []string{"eager", "lazy"}[i%2])
		}
		fmt.Fprint(w, strings.Replace(wholePage, "IMAGES", images.String(), 1))
	case path == "/login":
		w.Header()["Set-Cookie"] = []string{"strict=1; SameSite=Strict", "lax=1; SameSite=Lax"}
		fmt.Fprint(w, "logged in")
	case path == "/link":
		fmt.Fprintf(w, `<meta name="referrer" content="unsafe-url"><a id="link" href="%s">link</a>`, html.EscapeString(r.URL.Query().Get("to")))
	case path == "/frame":
		fmt.Fprintf(w, `<body onmessage="document.body.append(event.data)"><iframe src="%s"></iframe>`, html.EscapeString(r.URL.Query().Get("to")))
	case path == "/framed":
		fmt.Fprint(w, `<script>parent.postMessage("the frame arrived", "*")</script>`)
	case path == "/account/moved":
		http.Redirect(w, r, "/account/delete", http.StatusFound)
	default:
		fmt.Fprintf(w, `<link rel="stylesheet" href="/b.css"><xmp>site saw [%s]</xmp><a id="self" href="/account/next">next</a>`+
			`<p style="margin-top: 4000px">Far below</p>`, r.RequestURI)
	}
}

// await returns the latest request for a host and path, once there is one.
func (s *realSite) await(t *testing.T, target string) *http.Request {
	t.Helper()
	var request *http.Request
	testkit.Eventually(t, "the site is asked for "+target, func() bool {
		seen, _ := s.seen.Load(target)
		request, _ = seen.(*http.Request)
		return request != nil
	})
	return request
}

// expectWhole checks that a host's visitor got every part of wholePage.
func (s *realSite) expectWhole(t *testing.T, host string) {
	t.Helper()
	testkit.Equal(t, "parts that failed at "+host, s.await(t, host+"/report").URL.Query().Get("failed"), "")
	for _, path := range []string{"/a.woff2", "/back", "/a.zip"} {
		s.await(t, host+path)
	}
}

// deploy puts a gate with some rules in front of a site, and returns what browsers connect to.
func deploy(t *testing.T, proxy, rules, site string) (front, gate *server) {
	if proxy == "direct" {
		gate = startChallenging(t, config{rules: rules, site: "reverse_proxy " + site})
		return gate, gate
	}
	gate, front, spare := newServer(t), newServer(t), newServer(t)
	local := strings.NewReplacer(
		"app:3000", site, "10.0.0.0/8", "127.0.0.1/32", ":9000", ":"+gate.port(), ":9001", ":"+spare.port(),
		`":80"`, `"`+front.addr+`"`, "example.com", ":"+front.port(), "forward_auth nginx", "forward_auth "+proxy,
		"challenge @facets browser", rules,
	)
	gate.startWhole(local.Replace(documented(t, proxiesPage, "caddyfile", "botgate_forward_auth")), "")
	if proxy == "nginx" {
		startNginx(front, local, "location / {\nproxy_pass http://"+site+";\nproxy_http_version 1.1;\nproxy_set_header Host $http_host;\n"+
			"proxy_set_header Upgrade $http_upgrade;\nproxy_set_header Connection $http_connection;\n}")
	} else {
		frontProxies[proxy](front, local)
	}
	gate.awaitPassKey()
	return front, gate
}

// startSwarm has new addresses ask for a page on a host, 40 a second, until the test ends or three minutes have passed.
func (s *server) startSwarm() {
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait)
	running.Go(func() {
		for i := 0; i < 40*180 && s.t.Context().Err() == nil; i++ {
			s.navigate(person.from(testkit.Addr(i).String()), "/costly")
			time.Sleep(time.Second / 40)
		}
	})
}
