// A small service that moves bytes with io.Copy and knows nothing of the monitor.
//
//	copier -listen ADDR -file PATH      sends the file to each client
//	copier -listen ADDR -upstream ADDR  relays each client to the upstream
//	copier -listen ADDR -sink PATH      saves what each client sends
//	copier -file PATH -sink PATH        copies the file again and again
//
// -mode says how: raw, limit, wrapped, gzip, tls or mmap. SIGUSR1 flips between raw and wrapped.
package main

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

const soReusePort = 15

var (
	listen   = flag.String("listen", "", "address to listen on")
	file     = flag.String("file", "", "file to send")
	upstream = flag.String("upstream", "", "address to relay to")
	sink     = flag.String("sink", "", "file to write")
	mode     = flag.String("mode", envOr("COPIER_MODE", "raw"), "how to copy")
	buffer   = flag.Int("buffer", 0, "size of the wrapped copy's buffer; io.Copy's own by default")
	every    = flag.Int64("every", 1, "wrap or gzip only every nth copy")
	share    = flag.Bool("share", false, "share the port with other instances")
	pem      = flag.String("pem", "", "certificate and key, for -mode tls")

	flipped        atomic.Bool
	copies, copied atomic.Int64
)

func envOr(name, fallback string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	return fallback
}

type countingReader struct{ inner io.Reader }

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.inner.Read(p)
	copied.Add(int64(n))
	return n, err
}

func transfer(dst io.Writer, src io.Reader) {
	switch {
	case (*mode == "wrapped") != flipped.Load() && copies.Add(1)%*every == 0:
		if *buffer > 0 {
			io.CopyBuffer(struct{ io.Writer }{dst}, &countingReader{src}, make([]byte, *buffer))
		} else {
			io.Copy(dst, &countingReader{src})
		}
	case *mode == "limit":
		io.Copy(dst, io.LimitReader(src, 1<<40))
	case *mode == "gzip" && copies.Add(1)%*every == 0:
		zipped, _ := gzip.NewWriterLevel(dst, gzip.BestSpeed)
		io.Copy(zipped, src)
		zipped.Close()
	case *mode == "mmap":
		f := src.(*os.File)
		mapped := must(syscall.Mmap(int(f.Fd()), 0, int(must(f.Stat()).Size()), syscall.PROT_READ, syscall.MAP_SHARED))
		dst.Write(mapped)
		syscall.Munmap(mapped)
	default:
		io.Copy(dst, src)
	}
}

func handle(conn net.Conn) {
	defer conn.Close()
	switch {
	case *upstream != "":
		if peer, err := net.Dial("tcp", *upstream); err == nil {
			defer peer.Close()
			transfer(conn, peer)
		}
	case *sink != "":
		out := must(os.Create(*sink))
		defer out.Close()
		transfer(out, conn)
	default:
		f := must(os.Open(*file))
		defer f.Close()
		transfer(conn, f)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	flag.Parse()
	flips := make(chan os.Signal, 1)
	signal.Notify(flips, syscall.SIGUSR1)
	go func() {
		for range flips {
			flipped.Store(!flipped.Load())
		}
	}()

	if *listen == "" {
		fmt.Println("copying")
		for range time.Tick(200 * time.Millisecond) {
			in, out := must(os.Open(*file)), must(os.Create(*sink))
			transfer(out, in)
			in.Close()
			out.Close()
		}
	}

	config := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) {
			if *share {
				syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, soReusePort, 1)
			}
		})
	}}
	listener := must(config.Listen(context.Background(), "tcp", *listen))
	if *mode == "tls" {
		certificate := must(tls.LoadX509KeyPair(*pem, *pem))
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})
	}
	fmt.Println("listening on", listener.Addr())
	for {
		go handle(must(listener.Accept()))
	}
}
