// Serves FILE over HTTP: site HANDLER[,MIDDLEWARE...] PORT FILE.
// The last middleware is the outermost. Tests find each line by the comment that ends it.
package main

import (
	"compress/gzip"
	"hash/crc32"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// It has no ReadFrom, and its Write is promoted, so that a new Go leaves no frame for it.
type statusWriter struct {
	http.ResponseWriter
	code int
}

func (s *statusWriter) WriteHeader(code int) {
	s.code = code
	s.ResponseWriter.WriteHeader(code)
}

func withStatus(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(&statusWriter{ResponseWriter: w}, r) // status
	})
}

// It has no ReadFrom.
type logWriter struct {
	http.ResponseWriter
	sent int
}

func (l *logWriter) Write(p []byte) (int, error) {
	n, err := l.ResponseWriter.Write(p)
	l.sent += n
	return n, err
}

type forwardingLogWriter struct{ logWriter }

func (f *forwardingLogWriter) ReadFrom(r io.Reader) (int64, error) {
	return f.ResponseWriter.(io.ReaderFrom).ReadFrom(r)
}

func withLog(next http.Handler, forwards bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var logged http.ResponseWriter = &logWriter{ResponseWriter: w}
		if forwards {
			logged = &forwardingLogWriter{logWriter{ResponseWriter: w}}
		}
		next.ServeHTTP(logged, r) // log
	})
}

// Its ReadFrom is the usual one, which calls io.Copy.
type sizeWriter struct {
	http.ResponseWriter
	sent int64
}

func (s *sizeWriter) Write(p []byte) (int, error) {
	n, err := s.ResponseWriter.Write(p)
	s.sent += int64(n)
	return n, err
}

func (s *sizeWriter) ReadFrom(r io.Reader) (int64, error) {
	n, err := io.Copy(s.ResponseWriter, r) // size-copy
	s.sent += n
	return n, err
}

func withSize(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(&sizeWriter{ResponseWriter: w}, r) // size
	})
}

// It is never at fault: it passes a copy on if it can, and otherwise falls back on its Write.
type clock struct{ http.ResponseWriter }

func (c *clock) Write(p []byte) (int, error) { return c.ResponseWriter.Write(p) }

func (c *clock) ReadFrom(r io.Reader) (int64, error) {
	if inner, ok := c.ResponseWriter.(io.ReaderFrom); ok {
		return inner.ReadFrom(r)
	}
	return io.Copy(struct{ io.Writer }{c}, r)
}

func withClock(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(&clock{w}, r)
	})
}

// It calls the next handler as a plain function.
func recording(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		next(&statusWriter{ResponseWriter: w}, r) // recording
	}
}

// It wraps nothing.
func withHeader(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r) // header
	})
}

type gzipWriter struct {
	http.ResponseWriter
	packed *gzip.Writer
}

func (g gzipWriter) Write(p []byte) (int, error) { return g.packed.Write(p) }

func withGzip(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
		defer packed.Close()
		next.ServeHTTP(gzipWriter{w, packed}, r) // gzip
	})
}

type meteredFile struct {
	io.ReadSeeker
	read int
}

func (m *meteredFile) Read(p []byte) (int, error) {
	n, err := m.ReadSeeker.Read(p)
	m.read += n
	return n, err
}

type opaqueFile struct{ io.ReadSeeker }

func download(w http.ResponseWriter, r *http.Request) {
	file, err := os.Open(os.Args[3])
	check(err)
	defer file.Close()
	info, err := file.Stat()
	check(err)
	if modes[0] != "chunked" && modes[0] != "packed" && !strings.HasPrefix(modes[0], "content") {
		w.Header().Set("Content-Length", strconv.FormatInt(info.Size(), 10))
	}
	switch modes[0] {
	case "content":
		http.ServeContent(w, r, "a.bin", time.Time{}, file) // content
	case "content-metered":
		http.ServeContent(w, r, "a.bin", time.Time{}, &meteredFile{ReadSeeker: file}) // metered
	case "content-opaque":
		http.ServeContent(w, r, "a.bin", time.Time{}, opaqueFile{file}) // opaque
	case "content-recorded":
		http.ServeContent(&statusWriter{ResponseWriter: w}, r, "a.bin", time.Time{}, file) // recorded
	case "copy":
		io.Copy(w, file) // copy
	case "copy-n", "chunked":
		io.CopyN(w, file, info.Size()) // copy-n
	case "packed":
		packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
		defer packed.Close()
		io.CopyN(packed, file, info.Size()) // packed
	case "hashed":
		io.CopyN(io.MultiWriter(w, crc32.NewIEEE()), file, info.Size()) // hashed
	case "read-from":
		w.(io.ReaderFrom).ReadFrom(file)
	case "loop":
		buffer := make([]byte, 64<<10)
		for n, err := file.Read(buffer); err == nil; n, err = file.Read(buffer) { // loop-read
			w.Write(buffer[:n]) // loop-write
		}
	default:
		log.Fatal("no such handler")
	}
}

func store(w http.ResponseWriter, r *http.Request) {
	file, err := os.Create(os.Args[3])
	check(err)
	defer file.Close()
	if modes[0] == "body" {
		io.Copy(file, r.Body) // body
		return
	}
	conn, buffered, err := w.(http.Hijacker).Hijack()
	check(err)
	defer conn.Close()
	head, _ := io.CopyN(file, buffered, int64(buffered.Reader.Buffered()))
	io.CopyN(file, conn, r.ContentLength-head) // hijack
	io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
}

// It renews its deadline for each MiB.
type slicedConn struct{ *net.TCPConn }

func (c slicedConn) ReadFrom(r io.Reader) (total int64, err error) {
	outer, limited := r.(*io.LimitedReader)
	for n := int64(1); n > 0 && err == nil; total += n {
		c.SetWriteDeadline(time.Now().Add(time.Minute))
		if limited && has("one-limit") {
			slice := &io.LimitedReader{R: outer.R, N: 1 << 20}
			if outer.N < slice.N {
				slice.N = outer.N
			}
			n, err = c.TCPConn.ReadFrom(slice)
			outer.N -= n
		} else {
			n, err = io.Copy(c.TCPConn, io.LimitReader(r, 1<<20)) // two-limits
		}
	}
	return total, err
}

// It has no ReadFrom.
type countingConn struct {
	net.Conn
	sent int
}

func (c *countingConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.sent += n
	return n, err
}

type opaqueConn struct{ net.Conn }

type wrappingListener struct{ net.Listener }

func (l wrappingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	switch {
	case err != nil:
		return nil, err
	case has("one-limit") || has("two-limits"):
		return slicedConn{conn.(*net.TCPConn)}, nil
	case has("counting-conn"):
		return &countingConn{Conn: conn}, nil
	case has("opaque-conn"):
		return opaqueConn{conn}, nil
	}
	return conn, nil
}

var modes = strings.Split(os.Args[1], ",")

func has(mode string) bool { return strings.Contains(","+os.Args[1]+",", ","+mode+",") }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var handler http.Handler = http.HandlerFunc(download)
	if has("recording") {
		handler = recording(download)
	}
	switch modes[0] {
	case "files":
		handler = http.FileServer(http.Dir(strings.TrimSuffix(os.Args[3], "/file")))
	case "fs":
		handler = http.FileServer(http.FS(os.DirFS(strings.TrimSuffix(os.Args[3], "/file"))))
	case "body", "hijack":
		handler = http.HandlerFunc(store)
	}
	for _, mode := range modes[1:] {
		switch mode {
		case "status":
			handler = withStatus(handler)
		case "log", "forwarding-log":
			handler = withLog(handler, mode != "log")
		case "size":
			handler = withSize(handler)
		case "clock":
			handler = withClock(handler)
		case "header":
			handler = withHeader(handler)
		case "gzip":
			handler = withGzip(handler)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Args[2])
	check(err)
	os.Stdout.WriteString("ready\n")
	if has("tls") {
		log.Fatal(http.ServeTLS(listener, handler, os.Args[3]+".pem", os.Args[3]+".pem"))
	}
	log.Fatal(http.Serve(wrappingListener{listener}, handler))
}
