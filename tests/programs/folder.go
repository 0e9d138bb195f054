// Serves a folder over HTTP, behind a wrapper that hides ReadFrom: folder ADDRESS PATH
package main

import (
	"log"
	"net/http"
	"os"
)

func main() {
	files := http.FileServer(http.Dir(os.Args[2]))
	log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		files.ServeHTTP(struct{ http.ResponseWriter }{w}, r)
	})))
}
