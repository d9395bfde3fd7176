package testkit

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
)

var portsTried atomic.Int64

// FreeAddr returns a loopback host:port that nothing is listening on. It is
// below the ephemeral range, where a client could take it before the server does.
func FreeAddr(t testing.TB) string {
	t.Helper()
	const (
		firstPort  = 12_000
		ports      = 20_000
		perProcess = 1009 // test processes that run together start far apart
	)
	for {
		addr := fmt.Sprint("127.0.0.1:", firstPort+(int64(os.Getpid())*perProcess+portsTried.Add(1))%ports)
		listener, err := net.Listen("tcp", addr)
		if err == nil {
			Must(t, listener.Close())
			return addr
		}
	}
}

// Listening reports whether something accepts connections at addr.
func Listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

// Listeners counts the sockets that listen on the port of addr. Only Linux tells; elsewhere it is 0.
func Listeners(addr string) int {
	const noPeerAndListening = "00000000:0000 0A"
	sockets, _ := os.ReadFile("/proc/net/tcp")
	return strings.Count(string(sockets), fmt.Sprintf(":%04X %s", netip.MustParseAddrPort(addr).Port(), noPeerAndListening))
}
