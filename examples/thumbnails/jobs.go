package main

import (
	"bytes"
	"context"
	"fmt"
	"image"
	_ "image/gif"
	_ "image/jpeg"
	"image/png"
	"os"

	"golang.org/x/image/draw"

	"github.com/slmq/go-slmq/slmq"
)

// Upload names an image in the directory that the web server and the workers share.
type Upload struct {
	File string `json:"file"`
}

// Thumbnail is one size of an upload.
type Thumbnail struct {
	Upload
	Size int `json:"size"` // of the longer side, in pixels
}

// Name is the file that the thumbnail is written to.
func (t Thumbnail) Name() string { return fmt.Sprintf("%s-%d.png", t.File, t.Size) }

// The jobs.
var (
	Examine = slmq.Define[Upload]("examine-image")
	Resize  = slmq.Define[Thumbnail]("resize-image", slmq.Attempts(3))
)

const maxPixels = 50_000_000

// NewExamine makes the job that turns away what cannot be resized.
func NewExamine(images *os.Root) slmq.JobFunc[Upload] {
	return func(_ context.Context, upload Upload) error {
		data, err := images.ReadFile(upload.File)
		if err != nil {
			return err
		}
		header, _, err := image.DecodeConfig(bytes.NewReader(data))
		if err != nil {
			return slmq.Bury(fmt.Errorf("not a PNG, JPEG or GIF image: %w", err))
		}
		if int64(header.Width)*int64(header.Height) > maxPixels {
			return slmq.Bury(fmt.Errorf("%d by %d is more than %d pixels", header.Width, header.Height, maxPixels))
		}
		return nil
	}
}

// NewResize makes the job that writes one thumbnail. Running it twice does no harm.
func NewResize(images *os.Root) slmq.JobFunc[Thumbnail] {
	return func(ctx context.Context, t Thumbnail) error {
		data, err := images.ReadFile(t.File)
		if err != nil {
			return err
		}
		original, _, err := image.Decode(bytes.NewReader(data))
		if err != nil {
			return slmq.Bury(err)
		}
		if err := slmq.Current(ctx).SetProgress(0.3); err != nil {
			return err
		}

		size := original.Bounds().Size()
		longer := max(size.X, size.Y, t.Size)
		scaled := image.NewRGBA(image.Rect(0, 0, max(size.X*t.Size/longer, 1), max(size.Y*t.Size/longer, 1)))
		draw.CatmullRom.Scale(scaled, scaled.Bounds(), original, original.Bounds(), draw.Src, nil)
		var out bytes.Buffer
		if err := png.Encode(&out, scaled); err != nil {
			return err
		}
		return images.WriteFile(t.Name(), out.Bytes(), 0o600)
	}
}
