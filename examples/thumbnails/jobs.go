package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io/fs"
	"os"
	"slices"

	"github.com/disintegration/imaging"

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

// What can be wrong with an upload, in words for the person who sent it.
var (
	errNoImage = errors.New("it is not a PNG, JPEG or GIF image")
	errDamaged = errors.New("it is damaged or cut off")
	errPixels  = errors.New("it has more than 50 megapixels")
)

// load returns an upload the right way up. What no second attempt would mend buries the task.
func load(images *os.Root, upload Upload) (image.Image, error) {
	data, err := images.ReadFile(upload.File)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, slmq.Bury(err)
	} else if err != nil {
		return nil, err
	}
	header, format, err := image.DecodeConfig(bytes.NewReader(data))
	switch {
	case !slices.Contains([]string{"png", "jpeg", "gif"}, format):
		return nil, slmq.Bury(errNoImage)
	case err != nil:
		return nil, slmq.Bury(fmt.Errorf("%w: %w", errDamaged, err))
	case int64(header.Width)*int64(header.Height) > maxPixels:
		return nil, slmq.Bury(errPixels)
	}
	// A phone stores a portrait photo on its side, with a tag that says so.
	picture, err := imaging.Decode(bytes.NewReader(data), imaging.AutoOrientation(true))
	if err != nil {
		return nil, slmq.Bury(fmt.Errorf("%w: %w", errDamaged, err))
	}
	return picture, nil
}

// NewExamine makes the job that turns away what cannot be resized.
func NewExamine(images *os.Root) slmq.JobFunc[Upload] {
	return func(_ context.Context, upload Upload) error {
		_, err := load(images, upload)
		return err
	}
}

// NewResize makes the job that writes one thumbnail. Running it twice does no harm.
func NewResize(images *os.Root) slmq.JobFunc[Thumbnail] {
	return func(ctx context.Context, t Thumbnail) error {
		original, err := load(images, t.Upload)
		if err != nil {
			return err
		}
		if err := slmq.Current(ctx).SetProgress(0.3); err != nil {
			return err
		}
		var out bytes.Buffer
		if err := png.Encode(&out, imaging.Fit(original, t.Size, t.Size, imaging.CatmullRom)); err != nil {
			return err
		}
		return images.WriteFile(t.Name(), out.Bytes(), 0o600)
	}
}
