// gallery MODE PORT FOLDER serves files, and for each request does unrelated work on another
// goroutine. In the mode "wrapped", a counting reader hides the file from sendfile.
package main

import (
	"io"
	"log"
	"math/rand"
	"net/http"
	"os"
	"path/filepath"
	"sort"
	"strconv"
)

type counter struct {
	io.Reader
	bytes int
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += n
	return n, err
}

func rank(jobs chan struct{}) {
	scores := make([]int, 8000)
	for range jobs {
		for i := range scores {
			scores[i] = rand.Int()
		}
		sort.Ints(scores)
	}
}

func main() {
	jobs := make(chan struct{}, 64)
	go rank(jobs)
	serve := func(w http.ResponseWriter, r *http.Request) {
		file, err := os.Open(filepath.Join(os.Args[3], filepath.Clean(r.URL.Path)))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		defer file.Close()
		info, _ := file.Stat()
		w.Header().Set("Content-Length", strconv.FormatInt(info.Size(), 10))
		jobs <- struct{}{}
		if os.Args[1] == "wrapped" {
			io.Copy(w, &counter{Reader: file})
		} else {
			io.CopyN(w, file, info.Size())
		}
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[2], http.HandlerFunc(serve)))
}
