package testkit

import (
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

// Redis is a Redis or Valkey server on loopback that saves nothing.
type Redis struct {
	Addr, Program string

	t testing.TB

	args []string
	cmd  *exec.Cmd
}

// NewRedis starts a server for the length of the test, or skips the test if
// none is installed.
func NewRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	program, err := exec.LookPath("redis-server")
	if err != nil {
		program, err = exec.LookPath("valkey-server")
	}
	if err != nil {
		t.Skip("neither redis-server nor valkey-server is on PATH; install one to run this test")
	}
	r := &Redis{Addr: FreeAddr(t), t: t, Program: program}
	_, port, _ := net.SplitHostPort(r.Addr)
	r.args = append([]string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir()}, args...)
	if slices.Contains(args, "--cluster-enabled") {
		// By default a cluster also listens 10,000 ports higher, where a client's socket may be.
		_, busPort, _ := net.SplitHostPort(FreeAddr(t))
		r.args = append(r.args, "--cluster-port", busPort)
	}
	t.Cleanup(r.Kill)
	r.Start()
	return r
}

// Start starts the server, empty.
func (r *Redis) Start() {
	r.cmd = exec.Command(r.Program, r.args...)
	Must(r.t, r.cmd.Start())
	Eventually(r.t, "Redis listens", func() bool { return Listening(r.Addr) })
}

// Behind returns an address at which the server's answers arrive late, as they
// do across a network. The delay can change at any time.
func (r *Redis) Behind(delay *atomic.Int64) string {
	return Relay(r.t, func() string { return r.Addr }, delay)
}

// Relay returns an address whose new connections lead to whatever target then names, with a delay.
func Relay(t testing.TB, target func() string, delay *atomic.Int64) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, target(), delay)
		}
	}()
	return listener.Addr().String()
}

func relay(client net.Conn, target string, delay *atomic.Int64) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	buffer := make([]byte, 64<<10)
	for {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		time.Sleep(time.Duration(delay.Load()))
		_, _ = client.Write(buffer[:n]) // if the client has gone, the next read fails
	}
}

// Signal sends the server a signal.
func (r *Redis) Signal(signal os.Signal) { Must(r.t, r.cmd.Process.Signal(signal)) }

// Kill ends the server without warning.
func (r *Redis) Kill() {
	_ = r.cmd.Process.Kill() // it may be dead already
	_ = r.cmd.Wait()
}
