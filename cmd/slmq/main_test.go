package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/slmq/go-slmq/internal/test/scripttest"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"slmq": main, "get": get})
}

// get prints the status and the body of the URL in its argument.
func get() {
	response, err := http.Get(os.Args[1])
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	defer response.Body.Close()
	fmt.Println(response.Status)
	_, _ = io.Copy(os.Stdout, response.Body)
}

func TestScripts(t *testing.T) {
	var servers sync.Map // by script
	scripttest.Run(t, map[string]scripttest.Command{
		"version1": version1,
		"beanstalkd": func(ts *testscript.TestScript, _ bool, _ []string) {
			server := testserver.Beanstalkd(scripttest.T(ts))
			servers.Store(ts, server)
			ts.Setenv("BEANSTALK", "beanstalk://"+server.Addr)
		},
		"postgres": func(ts *testscript.TestScript, _ bool, _ []string) {
			ts.Setenv("POSTGRES", testserver.PostgresURL(testserver.Postgres(scripttest.T(ts)).Addr))
		},
		"kill-beanstalkd": func(ts *testscript.TestScript, _ bool, _ []string) {
			server, _ := servers.Load(ts)
			server.(*testserver.Server).Kill()
		},
		"hook":          hook,
		"all-bytes":     allBytes,
		"python-sample": pythonSample,
	})
}

// hook serves $HOOK, which writes each request to a file named after its job.
func hook(ts *testscript.TestScript, _ bool, _ []string) {
	dir := ts.MkAbs(".")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		job := r.Header.Get("Slmq-Task-Job")
		var request bytes.Buffer
		_ = r.Write(&request)
		if err := os.WriteFile(dir+"/"+job+".request", request.Bytes(), 0o600); err != nil || job == "bad" {
			w.Header().Set("Slmq-Retry", "never")
			http.Error(w, "no such customer", http.StatusUnprocessableEntity)
		} else if job == "busy" {
			w.Header().Set("Retry-After", "315360000")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	ts.Defer(server.Close)
	ts.Setenv("HOOK", server.URL)
}

// pythonSample PAGE FILE writes the first Python sample of a page of the docs to a file.
func pythonSample(ts *testscript.TestScript, _ bool, args []string) {
	testserver.Program(scripttest.T(ts), "python3")
	page, err := os.ReadFile("../../docs/" + args[0])
	ts.Check(err)
	_, sample, _ := bytes.Cut(page, []byte("```python"))
	sample, _, _ = bytes.Cut(sample, []byte("```"))
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), sample, 0o600))
}

// allBytes writes a file with every byte value, 1,024 times over.
func allBytes(ts *testscript.TestScript, _ bool, args []string) {
	data := make([]byte, 256<<10)
	for i := range data {
		data[i] = byte(i)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o600))
}

// version1 FILE writes a database as the first release has left it.
func version1(ts *testscript.TestScript, _ bool, args []string) {
	file, err := os.Open("../../internal/store/migrate/testdata/sqlite.json.gz")
	ts.Check(err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	ts.Check(err)
	var fixture struct{ File []byte }
	ts.Check(json.NewDecoder(unpacked).Decode(&fixture))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), fixture.File, 0o600))
}
