package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"html/template"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/slmq"
)

const (
	queue     = "images"
	maxUpload = 20 << 20

	// maxRequest is how much of a larger upload is read and dropped. A browser shows no answer until it has sent all.
	maxRequest = 2 << 30

	brokerTimeout = 5 * time.Second
)

//go:embed page.html
var pageText string

// Controller takes uploads and shows their progress.
type Controller struct {
	http.Handler
	push   *slmq.Pusher
	images *os.Root
	log    *zap.Logger
	page   *template.Template
}

// NewController is an fx constructor.
func NewController(push *slmq.Pusher, images *os.Root, log *zap.Logger) *Controller {
	mux := http.NewServeMux()
	page := template.Must(template.New("").Parse(pageText))
	c := &Controller{http.NewCrossOriginProtection().Handler(mux), push, images, log, page}
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { c.render(w, http.StatusOK, view{}) })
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

// view is what the page shows below the form.
type view struct {
	Message    string
	Refresh    bool // the page asks again by itself
	Task       *slmq.TaskInfo
	Thumbnails []Thumbnail
}

var errTooLarge = errors.New("the file is too large")

// readImage returns the form's only field.
func readImage(r *http.Request) ([]byte, error) {
	form, err := r.MultipartReader()
	if err != nil {
		return nil, err
	}
	file, err := form.NextPart()
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxUpload+1))
	if len(data) > maxUpload {
		_, _ = io.CopyN(io.Discard, r.Body, maxRequest) // the answer is the same if this fails
		return nil, errTooLarge
	}
	return data, err
}

func (c *Controller) upload(w http.ResponseWriter, r *http.Request) {
	data, err := readImage(r)
	if errors.Is(err, errTooLarge) {
		c.render(w, http.StatusRequestEntityTooLarge, view{Message: "That file is too large. Choose one of at most 20 MiB."})
		return
	} else if err != nil {
		c.render(w, http.StatusBadRequest, view{Message: "No file arrived. Choose an image."})
		return
	}
	id, err := c.start(r.Context(), data)
	if err != nil {
		c.log.Warn("cannot take an upload", zap.Error(err))
		c.render(w, http.StatusServiceUnavailable, view{Message: "We cannot take images just now. Please try again in a moment."})
		return
	}
	http.Redirect(w, r, "/uploads/"+id, http.StatusSeeOther)
}

// start keeps an image and pushes its tasks.
func (c *Controller) start(ctx context.Context, data []byte) (id string, err error) {
	upload := Upload{File: rand.Text()}
	if err := c.images.WriteFile(upload.File, data, 0o600); err != nil {
		return "", err
	}
	var sizes []slmq.Task
	for _, thumbnail := range thumbnails(upload) {
		sizes = append(sizes, Resize.Task(thumbnail))
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	id, err = c.push.Queue(queue).PushTask(ctx, Examine.Task(upload, slmq.Children(sizes...)))
	if err != nil {
		return "", errors.Join(err, c.images.Remove(upload.File))
	}
	return id, nil
}

func (c *Controller) show(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), brokerTimeout)
	defer cancel()
	var upload Upload
	task, err := c.push.Queue(queue).Status(ctx, r.PathValue("id"))
	if err == nil {
		err = json.Unmarshal(task.Payload, &upload)
	}
	switch {
	case errors.Is(err, slmq.ErrNotFound):
		c.render(w, http.StatusNotFound, view{Message: "This upload is not known. Please send the image again."})
	case err != nil:
		c.log.Warn("cannot read an upload's status", zap.Error(err))
		c.render(w, http.StatusServiceUnavailable, view{Message: "We cannot tell how far it is. This page keeps trying.", Refresh: true})
	case task.Status == slmq.StatusFailed:
		c.render(w, http.StatusOK, view{Message: explain(task.Error)})
	case task.Status == slmq.StatusFinished:
		c.render(w, http.StatusOK, view{Task: &task, Thumbnails: thumbnails(upload)})
	default:
		c.render(w, http.StatusOK, view{Task: &task, Refresh: true})
	}
}

// explain turns a task's error into words for a visitor. The error itself is for the log and the dashboard.
func explain(failure string) string {
	for _, known := range []error{errNoImage, errDamaged, errPixels} {
		if strings.Contains(failure, known.Error()) {
			return "We cannot use that file: " + known.Error() + ". Choose another."
		}
	}
	return "We could not make the thumbnails. Please try again."
}

// thumbnail serves only what the job wrote, never an upload itself.
func (c *Controller) thumbnail(w http.ResponseWriter, r *http.Request) {
	if name := r.PathValue("name"); strings.HasSuffix(name, ".png") {
		http.ServeFileFS(w, r, c.images.FS(), name)
	} else {
		http.NotFound(w, r)
	}
}

func (c *Controller) render(w http.ResponseWriter, status int, v view) {
	w.WriteHeader(status)
	_ = c.page.Execute(w, v) // it fails only if the browser has gone
}
