package main

import (
	"bytes"
	"image"
	"image/png"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/slmqtest"
)

func TestUploadBecomesThumbnails(t *testing.T) {
	var controller *Controller
	h := slmqtest.App(t, App, fx.Provide(zap.NewNop, func() (*os.Root, error) { return openImages(t.TempDir()) }), fx.Populate(&controller))
	do := func(r *http.Request) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		controller.ServeHTTP(w, r)
		return w
	}
	get := func(path string) string { return do(httptest.NewRequest(http.MethodGet, path, nil)).Body.String() }
	upload := func(data []byte) (page string) {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		part, _ := form.CreateFormFile("image", "cat.png")
		_, _ = part.Write(data)
		_ = form.Close()
		r := httptest.NewRequest(http.MethodPost, "/uploads", &body)
		r.Header.Set("Content-Type", form.FormDataContentType())
		return do(r).Header().Get("Location")
	}

	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 300, 150))); err != nil {
		t.Fatal(err)
	}
	good, bad := upload(picture.Bytes()), upload([]byte("no image"))
	h.RunNext(queue)
	if page := get(good); !strings.Contains(page, `value="0.2"`) {
		t.Errorf("with one task of five done:\n%s", page)
	}
	h.Drain()

	var sizes []string
	for _, match := range regexp.MustCompile(`src="([^"]+)"`).FindAllStringSubmatch(get(good), -1) {
		header, err := png.DecodeConfig(strings.NewReader(get(match[1])))
		if err != nil {
			t.Fatal(err)
		}
		sizes = append(sizes, image.Pt(header.Width, header.Height).String())
	}
	if got := strings.Join(sizes, ""); got != "(64,32)(128,64)(256,128)(300,150)" {
		t.Errorf("sizes %s", got)
	}
	if page := get(bad); !strings.Contains(page, "not a PNG") {
		t.Errorf("for a bad upload:\n%s", page)
	}
}
