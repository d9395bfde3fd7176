package geo

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/mmdb"
)

type fields = map[string]mmdb.Value

func fileWith(record mmdb.Value) []byte {
	return mmdb.Write(fields{"192.0.2.0/24": record, "2001:db8::/32": record})
}

var good = fileWith(mmdb.Place(64496, "Example", "DE"))

func packed(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func open(t testing.TB, log *testkit.Log, storage testkit.Storage, locations ...string) *Atlas {
	atlas, err := Open(Config{Locations: locations, Refresh: time.Hour, Storage: storage, Cache: new(Cache), Log: log.Logger(), Now: time.Now})
	testkit.Must(t, err)
	return atlas
}

func placeIn(atlas *Atlas, addr string) string {
	return atlas.LookUp(netip.MustParseAddr(addr)).String()
}

func TestEachPublishersLayout(t *testing.T) {
	for name, c := range map[string]struct {
		record fields
		want   string
	}{
		"sapics ASN and GeoLite2 ASN": {
			fields{"autonomous_system_number": mmdb.Number(64496), "autonomous_system_organization": mmdb.Text("Example")}, "AS64496 Example",
		},
		"sapics country":             {fields{"country_code": mmdb.Text("DE")}, "de"},
		"DB-IP and GeoLite2 Country": {fields{"country": mmdb.Map(fields{"iso_code": mmdb.Text("DE")})}, "de"},
		"IPinfo": {
			fields{"asn": mmdb.Text("AS64496"), "as_name": mmdb.Text("Example"), "country": mmdb.Text("Germany"), "country_code": mmdb.Text("DE")},
			"AS64496 Example, de",
		},
	} {
		file := fileWith(mmdb.Map(c.record))
		for _, data := range [][]byte{file, packed(file)} {
			atlas := open(t, new(testkit.Log), "", testkit.Write(t, t.TempDir(), "geo.mmdb", string(data)))
			for _, addr := range []string{"192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1", "64:ff9b::c000:201"} {
				testkit.Equal(t, name+" for "+addr, placeIn(atlas, addr), c.want)
			}
			testkit.Equal(t, name+" for an address that it lacks", placeIn(atlas, "198.51.100.1"), "")
		}
	}
}

func TestMaxMindsOwnFiles(t *testing.T) {
	for _, countries := range []string{"Country", "City"} {
		atlas := open(t, new(testkit.Log), "", testkit.Corpus(t, "mmdb/GeoLite2-ASN-Test.mmdb"), testkit.Corpus(t, "mmdb/GeoLite2-"+countries+"-Test.mmdb"))
		testkit.Equal(t, "in one file", placeIn(atlas, "1.128.0.1"), "AS1221 Telstra Pty Ltd")
		testkit.Equal(t, "in both", placeIn(atlas, "89.160.20.112"), "AS29518 Bredband2 AB, se")
		testkit.Equal(t, "IPv6", placeIn(atlas, "2001:218::1"), "jp")
	}
}

func TestABadFileLeavesTheLastGoodOne(t *testing.T) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	testkit.Must(t, w.WriteHeader(&tar.Header{Name: "geo.mmdb", Size: int64(len(good))}))
	_, _ = w.Write(good)

	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"empty":            {nil, "cut off"},
		"cut off":          {good[:len(good)/2], "cut off"},
		"cut off and gzip": {packed(good)[:100], "cut off"},
		"corrupt":          {append([]byte("\xff\xff\xff\xff"), good[4:]...), "corrupt"},
		"HTML":             {[]byte("<!doctype html>Not found"), "not a MaxMind DB"},
		"archive":          {packed(archive.Bytes()), "unpack it"},
		"another kind":     {fileWith(mmdb.Map(fields{"domain": mmdb.Text("example.com")})), "neither autonomous systems nor countries"},
		"bomb":             {bytes.Repeat(packed(make([]byte, 1<<20)), 129), "over 128 MiB"},
	} {
		var log testkit.Log
		path := testkit.Write(t, t.TempDir(), "geo.mmdb", string(good))
		atlas := open(t, &log, "", path)
		testkit.Must(t, os.WriteFile(path, c.data, 0o600))
		testkit.Must(t, os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
		atlas.Update(t.Context())
		testkit.Equal(t, name, placeIn(atlas, "192.0.2.1"), "AS64496 Example, de")
		testkit.Contains(t, log.String(), "keeping the last good copy", c.want)
		testkit.Equal(t, "failures", atlas.Status()[0].Failures, 1)
	}
}

func TestADownloadIsStoredForAStartWithoutTheNetwork(t *testing.T) {
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(packed(good)) }))
	storage := testkit.Storage(t.TempDir())
	for _, start := range []string{"first", "without the source"} {
		atlas := open(t, new(testkit.Log), storage, source.URL+"/geo?token=secret")
		testkit.Equal(t, "before the first update", placeIn(atlas, "192.0.2.1"), "")
		atlas.Update(t.Context())
		atlas.Wait()
		testkit.Equal(t, start, placeIn(atlas, "192.0.2.1"), "AS64496 Example, de")
		testkit.Lacks(t, atlas.Status()[0].String(), "secret")
		source.Close()
	}
}

func FuzzParse(f *testing.F) {
	f.Add(good)
	f.Fuzz(func(t *testing.T, data []byte) {
		if d, err := parse(data); err == nil {
			testkit.AtMost(t, "length of a country", len(d.lookUp(netip.MustParseAddr("192.0.2.1")).Country), 2)
		}
	})
}

func BenchmarkAMillionPrefixes(b *testing.B) {
	const prefixes, systems = 1_000_000, 80_000
	network := func(i int) netip.Addr {
		n := 1<<16 + 13*(i%prefixes)
		return netip.AddrFrom4([4]byte{byte(n >> 16), byte(n >> 8), byte(n), 0})
	}
	records := fields{}
	for i := range prefixes {
		records[network(i).String()+"/24"] = mmdb.Place(uint32(1+i%systems), fmt.Sprint("Example Networks ", i%systems), "DE")
	}
	path := testkit.Write(b, b.TempDir(), "geo.mmdb", string(mmdb.Write(records)))
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}

	before, began := heap(), time.Now()
	atlas := open(b, new(testkit.Log), "", path)
	loading, held := time.Since(began), heap()-before
	for i := 0; b.Loop(); i += 7919 {
		if atlas.LookUp(network(i)).ASN == 0 {
			b.Fatal("not found:", network(i))
		}
	}
	b.ReportMetric(held, "MiB")
	b.ReportMetric(loading.Seconds(), "load-s")
}
