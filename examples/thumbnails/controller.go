package main

import (
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"html/template"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/slmq/go-slmq/slmq"
)

const (
	queue     = "images"
	maxUpload = 20 << 20
)

//go:embed page.html
var pageText string

// Controller takes uploads and shows their progress.
type Controller struct {
	http.Handler
	push   *slmq.Pusher
	images *os.Root
	page   *template.Template
}

// NewController is an fx constructor.
func NewController(push *slmq.Pusher, images *os.Root) *Controller {
	mux := http.NewServeMux()
	c := &Controller{http.NewCrossOriginProtection().Handler(mux), push, images, template.Must(template.New("").Parse(pageText))}
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { c.render(w, nil) })
	mux.HandleFunc("POST /uploads", c.upload)
	mux.HandleFunc("GET /uploads/{id}", c.show)
	mux.HandleFunc("GET /thumbnails/{name}", c.thumbnail)
	return c
}

func thumbnails(upload Upload) (all []Thumbnail) {
	for _, size := range []int{64, 128, 256, 512} {
		all = append(all, Thumbnail{upload, size})
	}
	return all
}

func (c *Controller) upload(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxUpload)
	file, _, err := r.FormFile("image")
	if err != nil {
		http.Error(w, "Choose an image of at most 20 MiB.", http.StatusBadRequest)
		return
	}
	defer file.Close()
	upload := Upload{File: rand.Text()}
	data, err := io.ReadAll(file)
	if err == nil {
		err = c.images.WriteFile(upload.File, data, 0o600)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}

	var sizes []slmq.Task
	for _, thumbnail := range thumbnails(upload) {
		sizes = append(sizes, Resize.Task(thumbnail))
	}
	id, err := c.push.Queue(queue).PushTask(r.Context(), Examine.Task(upload, slmq.Children(sizes...)))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	http.Redirect(w, r, "/uploads/"+id, http.StatusSeeOther)
}

type view struct {
	slmq.TaskInfo
	Thumbnails []Thumbnail
}

func (c *Controller) show(w http.ResponseWriter, r *http.Request) {
	var upload Upload
	task, err := c.push.Queue(queue).Status(r.Context(), r.PathValue("id"))
	if err == nil {
		err = json.Unmarshal(task.Payload, &upload)
	}
	switch {
	case errors.Is(err, slmq.ErrNotFound):
		http.NotFound(w, r)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		c.render(w, &view{task, thumbnails(upload)})
	}
}

// thumbnail serves only what the job wrote, never an upload itself.
func (c *Controller) thumbnail(w http.ResponseWriter, r *http.Request) {
	if name := r.PathValue("name"); strings.HasSuffix(name, ".png") {
		http.ServeFileFS(w, r, c.images.FS(), name)
	} else {
		http.NotFound(w, r)
	}
}

func (c *Controller) render(w http.ResponseWriter, upload *view) {
	_ = c.page.Execute(w, upload) // it fails only if the browser has gone
}
