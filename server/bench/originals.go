// The article's experiment in Go: one io.Copy, given a source in three ways.
//
//	originals serve raw|limit|wrapped BUFFER FILE
//	originals relay raw|wrapped BUFFER HOST:PORT
//
// It prints its address, and speaks just enough HTTP to share a client with the other servers.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"os"
	"strconv"
	"syscall"
)

// countingReader hides the descriptor behind it, as any middleware does.
type countingReader struct {
	source io.Reader
	count  int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.count += int64(n)
	return n, err
}

type copier struct {
	mode   string
	buffer int
}

func (c copier) copy(conn net.Conn, source io.Reader) {
	switch c.mode {
	case "limit":
		source = io.LimitReader(source, math.MaxInt64)
	case "wrapped":
		source = &countingReader{source: source}
	}
	if c.buffer == 32<<10 {
		io.Copy(conn, source)
	} else {
		// CopyBuffer ignores its buffer unless the connection's ReadFrom is hidden too.
		io.CopyBuffer(struct{ io.Writer }{conn}, source, make([]byte, c.buffer))
	}
	conn.(*net.TCPConn).CloseWrite()
}

func (c copier) serve(conn net.Conn, path string) {
	defer conn.Close()
	if _, err := conn.Read(make([]byte, 4096)); err != nil {
		return
	}
	file, err := os.Open(path)
	check(err)
	defer file.Close()
	info, err := file.Stat()
	check(err)
	fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", info.Size())
	c.copy(conn, file)
}

func (c copier) relay(conn net.Conn, address string) {
	defer conn.Close()
	upstream, err := net.Dial("tcp", address)
	check(err)
	defer upstream.Close()
	go c.copy(upstream, conn)
	c.copy(conn, upstream)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// withoutPacing chooses Reno, as the servers that it is compared with do on loopback.
func withoutPacing(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = syscall.SetsockoptString(int(fd), syscall.IPPROTO_TCP, syscall.TCP_CONGESTION, "reno")
	})
}

func main() {
	buffer, err := strconv.Atoi(os.Args[3])
	check(err)
	c := copier{mode: os.Args[2], buffer: buffer}
	handle := c.serve
	if os.Args[1] == "relay" {
		handle = c.relay
	}
	config := net.ListenConfig{Control: withoutPacing}
	listener, err := config.Listen(context.Background(), "tcp", "127.0.0.1:0")
	check(err)
	fmt.Println(listener.Addr())
	for {
		conn, err := listener.Accept()
		check(err)
		go handle(conn, os.Args[4])
	}
}
