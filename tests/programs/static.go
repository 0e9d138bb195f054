// A static file server that gzips some endings, and can hide some files from sendfile.
//
// Its settings are a file of three lines: the endings to gzip, the prefix of the paths to wrap,
// and the level of compression. SIGUSR1 reads it again, as a feature flag would.
package main

import (
	"compress/gzip"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

type settings struct {
	endings, prefix string
	writers         *sync.Pool
}

type counted struct{ io.ReadSeeker }

var current atomic.Pointer[settings]

func load() {
	text, _ := os.ReadFile(os.Args[3])
	lines := strings.Split(string(text), "\n")
	level, _ := strconv.Atoi(lines[2])
	writers := &sync.Pool{New: func() any {
		writer, _ := gzip.NewWriterLevel(nil, level)
		return writer
	}}
	current.Store(&settings{" " + lines[0] + " ", lines[1], writers})
}

func serve(w http.ResponseWriter, r *http.Request) {
	file, err := os.Open(filepath.Join(os.Args[2], filepath.Clean(r.URL.Path)))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer file.Close()
	info, _ := file.Stat()
	now, ending := current.Load(), filepath.Ext(file.Name())
	w.Header().Set("Content-Type", "application/octet-stream")
	switch {
	case ending != "" && strings.Contains(now.endings, " "+ending+" "):
		w.Header().Set("Content-Encoding", "gzip")
		packed := now.writers.Get().(*gzip.Writer)
		packed.Reset(w)
		io.Copy(packed, file)
		packed.Close()
		now.writers.Put(packed)
	case now.prefix != "" && strings.HasPrefix(r.URL.Path, now.prefix):
		http.ServeContent(w, r, "", info.ModTime(), counted{file})
	default:
		http.ServeContent(w, r, "", info.ModTime(), file)
	}
}

func main() {
	load()
	flips := make(chan os.Signal, 1)
	signal.Notify(flips, syscall.SIGUSR1)
	go func() {
		for range flips {
			load()
		}
	}()
	panic(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(serve)))
}
