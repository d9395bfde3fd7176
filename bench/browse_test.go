//go:build linux

package bench

// This file is a load for HTTP/2. wrk has none, and h2load sends a library's
// ClientHello, which would be challenged. This one sends Chrome's. It writes
// frames itself, because net/http's client is too slow to keep Caddy busy.

import (
	"bufio"
	"bytes"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"time"

	utls "github.com/refraction-networking/utls"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/botgate/botgate/internal/testkit"
)

// browseCommand is the argument that makes the test binary run browse.
const browseCommand = "browse"

// browse starts a load of Chrome's navigations over TLS and HTTP/2.
func (s *server) browse() *load {
	self, err := os.Executable()
	testkit.Must(s.b, err)
	return s.startLoad(append([]string{self, browseCommand, s.addr}, headerLines(chromeHeaders())...)...)
}

// browse sends requests until it is interrupted. Any answer but 200 ends the process with an error.
func browse(addr string, headers []string) {
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt)
	fields := []hpack.HeaderField{
		{Name: ":method", Value: "GET"},
		{Name: ":authority", Value: "localhost"},
		{Name: ":scheme", Value: "https"},
		{Name: ":path", Value: pagePath},
	}
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		fields = append(fields, hpack.HeaderField{Name: strings.ToLower(name), Value: value})
	}

	began := time.Now()
	var answered atomic.Int64
	for range connections {
		go func() { log.Fatal(keepAsking(addr, fields, &answered)) }()
	}
	<-interrupted
	fmt.Println(answered.Load(), "requests in", time.Since(began))
}

// keepAsking repeats a request on one connection until something fails.
func keepAsking(addr string, fields []hpack.HeaderField, answered *atomic.Int64) error {
	framer, err := dialAsChrome(addr)
	if err != nil {
		return err
	}
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for stream := uint32(1); ; stream += 2 {
		block.Reset()
		for _, field := range fields {
			_ = encoder.WriteField(field) // a buffer takes every write
		}
		request := http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true}
		if err := framer.WriteHeaders(request); err != nil {
			return err
		}
		if err := readAnswer(framer); err != nil {
			return err
		}
		answered.Add(1)
	}
}

func dialAsChrome(addr string) (*http2.Framer, error) {
	tcp, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	conn := utls.UClient(tcp, &utls.Config{ServerName: "localhost", InsecureSkipVerify: true}, utls.HelloChrome_Auto)
	if _, err := conn.Write([]byte(http2.ClientPreface)); err != nil {
		return nil, err
	}
	const (
		headerTableSize = 4096    // HTTP/2's default
		window          = 1 << 30 // more than a round can fill
	)
	framer := http2.NewFramer(conn, bufio.NewReader(conn))
	framer.ReadMetaHeaders = hpack.NewDecoder(headerTableSize, nil)
	if err := framer.WriteSettings(); err != nil {
		return nil, err
	}
	return framer, framer.WriteWindowUpdate(0, window)
}

// readAnswer reads frames until a response has ended.
func readAnswer(framer *http2.Framer) error {
	for {
		frame, err := framer.ReadFrame()
		if err != nil {
			return err
		}
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			if !frame.IsAck() {
				_ = framer.WriteSettingsAck() // if the connection is lost, the next read fails
			}
		case *http2.MetaHeadersFrame:
			if status := frame.PseudoValue("status"); status != "200" {
				return fmt.Errorf("the answer was %s, not 200", status)
			}
		case *http2.DataFrame:
			if frame.StreamEnded() {
				return nil
			}
		case *http2.RSTStreamFrame, *http2.GoAwayFrame:
			return fmt.Errorf("the server sent %v", frame)
		}
	}
}
