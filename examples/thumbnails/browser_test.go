package main

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/draw"
	"image/jpeg"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/slmqfx"
	"github.com/slmq/go-slmq/tests/browser"
)

// phonePhoto is a portrait that is white at the top. It is stored as phones store one: on its side, with a tag to turn it.
func phonePhoto(t *testing.T) []byte {
	sideways := image.NewGray(image.Rect(0, 0, 800, 400))
	draw.Draw(sideways, image.Rect(0, 0, 400, 400), image.White, image.Point{}, draw.Src)
	var plain bytes.Buffer
	expect.NoError(t, jpeg.Encode(&plain, sideways, nil))
	const turnRight = "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01" +
		"\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	return slices.Insert(plain.Bytes(), 2, []byte(turnRight)...)
}

// visitor has the application open in a browser.
type visitor struct {
	t   *testing.T
	ctx context.Context
}

func (v visitor) upload(data []byte) {
	v.t.Helper()
	path := filepath.Join(v.t.TempDir(), "photo.jpg")
	expect.NoError(v.t, os.WriteFile(path, data, 0o600))
	expect.NoError(v.t, chromedp.Do(v.ctx, chromedp.SetUploadFiles(chromedp.CSS("input"), []string{path})))
	_, err := chromedp.RunResponse(v.ctx, chromedp.Click(chromedp.CSS("button")))
	expect.NoError(v.t, err)
}

// await waits for a page that has the form, and on which a script gives a text.
func (v visitor) await(script, want string) {
	v.t.Helper()
	expect.Eventually(v.t, fmt.Sprintf("%s gives %q", script, want), func() bool {
		time.Sleep(50 * time.Millisecond)
		got, err := chromedp.Run(v.ctx, chromedp.Evaluate[string](`document.querySelector("form") ? `+script+` : ""`))
		return err == nil && strings.HasPrefix(got, want) // between two pages there is nothing to ask
	})
}

const (
	message = `document.querySelector("[role=alert]").innerText`

	// largest describes the last thumbnail: its size, and how bright its top and its bottom are.
	largest = `(image => {
		const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
		canvas.drawImage(image, 0, 0);
		const shade = y => canvas.getImageData(10, y, 1, 1).data[0] > 127 ? "white" : "black";
		return [image.naturalWidth, image.naturalHeight, shade(10), shade(image.naturalHeight - 10)].join(" ");
	})(document.images[3])`
)

func TestThePageInABrowser(t *testing.T) {
	ctx, stop, err := browser.Launch(testserver.Program(t, "chromium"))
	defer stop()
	expect.NoError(t, err)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	broker := testserver.NewProxy(t, testserver.Redis(t).Addr)
	t.Setenv("SLMQ_URL", "redis://"+broker.Addr)

	// The web server and the worker are apart, so that the test decides when an upload is done.
	dir := t.TempDir()
	start := func(more fx.Option) *fxtest.App {
		images := func() (*os.Root, error) { return openImages(dir) }
		return fxtest.New(t, App, fx.NopLogger, fx.Provide(zap.NewNop, images), more).RequireStart()
	}
	var controller *Controller
	defer start(fx.Populate(&controller)).RequireStop()
	server := httptest.NewServer(controller)
	defer server.Close()
	expect.NoError(t, chromedp.Do(ctx, chromedp.Navigate(server.URL)))
	v, photo := visitor{t, ctx}, phonePhoto(t)

	v.upload(make([]byte, 3*maxUpload))
	v.await(message, "That file is too large.")

	broker.Refuse()
	v.upload(photo)
	v.await(message, "We cannot take images just now.")
	left, err := os.ReadDir(dir)
	expect.NoError(t, err)
	expect.Equal(t, "the files of refused uploads", len(left), 0)

	broker.Resume()
	expect.Eventually(t, "the broker is back", func() bool {
		_, err := controller.push.Queue("other").PushTask(t.Context(), Examine.Task(Upload{}))
		return err == nil
	})
	v.upload(photo)
	v.await(`document.querySelector("progress").parentNode.innerText.trim()`, "waiting")
	broker.Refuse()
	v.await(message, "We cannot tell how far it is.")
	broker.Resume()
	defer start(slmqfx.Worker(queue)).RequireStop()
	v.await(largest, "256 512 white black")

	v.upload(photo[:len(photo)/2])
	v.await(message, "We cannot use that file: it is damaged or cut off. Choose another.")
}
