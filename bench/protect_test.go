//go:build linux

package bench

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/apps"
	"github.com/botgate/botgate/internal/testkit/visitor"
)

// realApp is an application, and the URLs that people and swarms ask of it. Each function gives its ith URL.
type realApp struct {
	addr  string
	cheap func(i int) string
	// costly is what a swarm wants. People read the first kind too.
	costly []func(i int) string
	heavy  func(i int) string
	// capacity is about how many costly pages it can serve a second, and heavyRate what a swarm asks of the heavy kind.
	capacity, heavyRate float64
}

func gitea(b *testing.B) realApp {
	g := apps.StartGitea(b, testkit.Root())
	commit := func(i int) string { return g.Commits[i%20] }
	files := slices.DeleteFunc(g.Files, func(file string) bool {
		_, err := os.Stat(filepath.Join(testkit.Root(), file))
		return err != nil || !strings.HasPrefix(file, "webbotauth/") || strings.Count(file, "/") > 1
	})
	at := func(verb string) func(int) string {
		return func(i int) string {
			return "/ann/project/" + verb + "/commit/" + commit(i) + "/" + files[i/20%len(files)]
		}
	}
	return realApp{
		addr:     g.Addr,
		cheap:    func(i int) string { return []string{"/", "/explore/repos", "/ann/project/issues"}[i%3] },
		costly:   []func(int) string{at("src"), at("commits"), at("blame"), func(i int) string { return fmt.Sprint("/ann/project/graph?page=", 1+i%3) }},
		heavy:    func(i int) string { return "/ann/project/compare/" + g.Commits[35+i%10] + "..." + commit(i%5) },
		capacity: 20, heavyRate: 3,
	}
}

func mediaWiki(b *testing.B) realApp {
	article := func(format string) func(int) string {
		return func(i int) string {
			n := i % apps.Articles
			return strings.NewReplacer("TITLE", fmt.Sprint("Tea_", n), "ID", fmt.Sprint(3+n*apps.Revisions+i%(apps.Revisions-1))).Replace(format)
		}
	}
	return realApp{
		addr:  apps.StartMediaWiki(b),
		cheap: article("/index.php?title=TITLE"),
		costly: []func(int) string{
			article("/index.php?title=TITLE&action=history"), article("/index.php?title=TITLE&diff=prev&oldid=ID"),
			article("/index.php?title=Special:WhatLinksHere&target=TITLE"), article("/index.php?title=TITLE&action=info"),
		},
		heavy:    article("/index.php?title=Special:RecentChanges&limit=500&days=ID"),
		capacity: 25, heavyRate: 10,
	}
}

// listOfURLs is the best that a list can do: it names the costly pages that an owner would think of.
const listOfURLs = "@costly expression `path_regexp('^/[^/]+/[^/]+/(blame|commit|compare)/') || query({'diff': '*'}) || query({'oldid': '*'})`\n" +
	"botgate {\nchallenge suspect\nchallenge @costly any {\nover 5/s\n}\n}"

// troubles start one request of a swarm's, whose age is given. They come at so many times the capacity.
var troubles = []struct {
	name  string
	times float64
	send  func(app realApp, v *visitor.Visitor, i int, age time.Duration)
}{
	{"swarm", 5, func(app realApp, v *visitor.Visitor, i int, _ time.Duration) {
		v.Open(http.MethodGet, app.costly[0](i))
	}},
	{"heavy", 0, func(app realApp, v *visitor.Visitor, i int, _ time.Duration) { v.Open(http.MethodGet, app.heavy(i)) }},
	{"moving", 5, func(app realApp, v *visitor.Visitor, i int, age time.Duration) {
		v.Open([]string{http.MethodGet, http.MethodPost}[i%2], app.costly[int(age/(7*time.Second))%len(app.costly)](i))
	}},
	{"solving", 2, func(app realApp, v *visitor.Visitor, i int, _ time.Duration) {
		v.Solves = true
		v.Open(http.MethodGet, app.costly[0](i))
	}},
}

// BenchmarkProtect has people read a real application while a swarm does too.
// It takes about twenty minutes. BOTGATE_BENCH_ROUNDS does not shorten it.
func BenchmarkProtect(b *testing.B) {
	binary := build(b)
	for _, app := range []struct {
		name  string
		start func(*testing.B) realApp
	}{{"gitea", gitea}, {"mediawiki", mediaWiki}} {
		b.Run(app.name, func(b *testing.B) {
			running := app.start(b)
			for i, trouble := range troubles {
				b.Run(trouble.name+"/protect", func(b *testing.B) { underSwarm(b, binary, running, i, "botgate {\nprotect\n}", 40*time.Second) })
				b.Run(trouble.name+"/list", func(b *testing.B) { underSwarm(b, binary, running, i, listOfURLs, 15*time.Second) })
				b.Run(trouble.name+"/none", func(b *testing.B) { underSwarm(b, binary, running, i, "", 15*time.Second) })
			}
		})
	}
}

// readers counts what one group of people got.
type readers struct {
	timings
	challenged int
}

func (r *readers) add(v visitor.Visit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.milliseconds = append(r.milliseconds, v.Took.Seconds()*1000)
	if !v.IsServed {
		r.failed++
	}
	if v.IsChallenged {
		r.challenged++
	}
}

func (r *readers) percent(n int) float64 { return 100 * float64(n) / float64(len(r.milliseconds)) }

// underSwarm judges people's pages for some time, from ten seconds after the trouble starts.
func underSwarm(b *testing.B, binary string, app realApp, troubleIndex int, directive string, judged time.Duration) {
	awaitRest(b, app)
	s := serve(b, binary, false, "botgate {\noffline\n}\nlog {\nexclude botgate.decisions http\n}", directive+"\nreverse_proxy "+app.addr)
	quiet := 8 * time.Second
	if strings.Contains(directive, "protect") {
		quiet = 30 * time.Second
	}
	troubleAt := time.Now().Add(quiet)
	judgeFrom := troubleAt.Add(10 * time.Second)
	ctx, stop := context.WithDeadline(b.Context(), judgeFrom.Add(judged))
	defer stop()

	var people, regulars, cheap readers
	read := func(v *visitor.Visitor, i int, groups ...*readers) {
		uri := app.costly[0](i)
		if i%3 > 0 {
			uri, groups = app.cheap(i+i/3), append(groups, &cheap)
		}
		isJudged := time.Now().After(judgeFrom)
		visit := v.Open(http.MethodGet, uri)
		for _, group := range append(groups, &people) {
			if isJudged {
				group.add(visit)
			}
		}
	}
	person := func(n int) *visitor.Visitor {
		return &visitor.Visitor{T: b, Site: s.addr, Addr: visitor.Addr(n), Solves: true, LoadsParts: true}
	}
	idle := make(chan *visitor.Visitor, 100)
	for n := range 10 {
		idle <- person(n)
	}
	var all sync.WaitGroup
	all.Go(func() {
		visitor.Arrivals(ctx, 1.5, func(i int) {
			v := <-idle
			read(v, i, &regulars)
			idle <- v
		})
	})
	all.Go(func() { visitor.Arrivals(ctx, 0.8, func(i int) { read(person(100+i), i) }) })
	time.Sleep(quiet)
	trouble := troubles[troubleIndex]
	visitor.Arrivals(ctx, cmp.Or(trouble.times*app.capacity, app.heavyRate), func(i int) {
		trouble.send(app, &visitor.Visitor{T: b, Site: s.addr, Addr: visitor.Addr(10_000 + i)}, i, time.Since(troubleAt))
	})
	all.Wait()

	for line := range strings.Lines(s.Log.String()) {
		if testing.Verbose() && strings.Contains(line, "incident") {
			b.Logf("%.1f s: %s", number(b, `"ts":([\d.]+)`, line)-float64(troubleAt.UnixMilli())/1000, line)
		}
	}
	reportFigures(b, map[string]float64{
		"pages":              float64(len(people.milliseconds)),
		"served-%":           100 - people.percent(people.failed),
		"p90-ms":             quantile(people.milliseconds, 0.9),
		"challenged-%":       people.percent(people.challenged),
		"cheap-challenged-%": cheap.percent(cheap.challenged),
		"cheap-served-%":     100 - cheap.percent(cheap.failed),
		"regulars-served-%":  100 - regulars.percent(regulars.failed),
		"regulars-p90-ms":    quantile(regulars.milliseconds, 0.9),
	})
}

// awaitRest waits until the application has worked off an earlier swarm.
func awaitRest(b *testing.B, app realApp) {
	v := &visitor.Visitor{T: b, Site: app.addr}
	for quick, deadline := 0, time.Now().Add(5*time.Minute); quick < 5; {
		if time.Now().After(deadline) {
			b.Fatal("the application has not recovered")
		}
		quick++
		if visit := v.Open(http.MethodGet, app.costly[0](0)); !visit.IsServed || visit.Took > 300*time.Millisecond {
			quick = 0
		}
	}
}
