package verify

import (
	"net/netip"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func BenchmarkIdentifyListedCrawler(b *testing.B) {
	dir := b.TempDir()
	testkit.Write(b, dir, "google-common-crawlers.txt", "192.0.2.0/28")
	v, err := New(Config{Offline: true, RangesDir: dir})
	testkit.Must(b, err)
	request := Request{
		Time:      new(testkit.Clock).Now(),
		UserAgent: "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
		Addr:      netip.MustParseAddr("192.0.2.1"),
	}
	ctx := b.Context()
	for b.Loop() {
		if v.Identify(ctx, request).Verdict != Verified {
			b.Fatal("the crawler is not verified")
		}
	}
}
