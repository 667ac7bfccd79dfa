// Package s3 keeps offloaded payloads in Amazon S3, or in a service like it.
package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/internal/support/awsclient"
)

// Plugin serves s3://BUCKET/PREFIX?region=REGION&endpoint=URL, in which all but
// the bucket is optional. Credentials come from the SDK's chain.
type Plugin struct {
	// Client, if set, is used in place of one that is made from the URL.
	Client *awss3.Client
}

// Schemes implements [blobs.Plugin].
func (Plugin) Schemes() []string { return []string{"s3"} }

// Open implements [blobs.Plugin].
func (p Plugin) Open(url string) (blobs.Store, error) {
	u, options, err := awsclient.ParseURL(url, "region", "endpoint")
	if err != nil {
		return nil, fmt.Errorf("s3: %w", err)
	}
	if u.Host == "" {
		return nil, errors.New("s3: the URL names no bucket: write s3://BUCKET/PREFIX")
	}
	s := &store{client: p.Client, bucket: u.Host, disconnect: func() {}}
	if folder := strings.Trim(u.Path, "/"); folder != "" {
		s.folder = folder + "/"
	}
	if p.Client != nil {
		if len(options) > 0 {
			return nil, errors.New("s3: the application's own client decides the region and the endpoint: leave them out of the URL")
		}
		return s, nil
	}

	cfg, disconnect, err := awsclient.Load(options.Get("region"), options.Get("endpoint"))
	if err != nil {
		return nil, fmt.Errorf("s3: %w", err)
	}
	if cfg.Region == "" {
		return nil, errors.New("s3: no region: add ?region=REGION to the URL, or set AWS_REGION")
	}
	s.disconnect = disconnect
	s.client = awss3.NewFromConfig(cfg, func(o *awss3.Options) {
		if o.BaseEndpoint != nil {
			// Over HTTPS the SDK would send its checksum in an aws-chunked trailer,
			// which several services like S3 reject.
			o.UsePathStyle, o.RequestChecksumCalculation = true, aws.RequestChecksumCalculationWhenRequired
		}
	})
	return s, nil
}

type store struct {
	client     *awss3.Client
	bucket     string
	folder     string // empty, or ends in a slash
	disconnect func()
}

// call makes one call of the SDK, and marks a failure that may pass.
func call[In, Out any](ctx context.Context, method func(context.Context, In, ...func(*awss3.Options)) (Out, error), in In) (Out, error) {
	var watch awsclient.Watch
	out, err := method(ctx, in, func(o *awss3.Options) { o.HTTPClient = watch.Around(o.HTTPClient) })
	return out, watch.Mark(err)
}

func (s *store) Put(ctx context.Context, name string, data []byte) error {
	input := &awss3.PutObjectInput{Bucket: &s.bucket, Key: new(s.folder + name), Body: bytes.NewReader(data)}
	if s.client.Options().RequestChecksumCalculation == aws.RequestChecksumCalculationWhenRequired {
		// The older checksum lets the service refuse a damaged upload all the same.
		sum := md5.Sum(data)
		input.ContentMD5 = new(base64.StdEncoding.EncodeToString(sum[:]))
	}
	_, err := call(ctx, s.client.PutObject, input)
	return err
}

func (s *store) Get(ctx context.Context, name string) ([]byte, error) {
	object, err := call(ctx, s.client.GetObject, &awss3.GetObjectInput{Bucket: &s.bucket, Key: new(s.folder + name)})
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return nil, fmt.Errorf("s3://%s/%s%s: %w", s.bucket, s.folder, name, adapters.ErrNotFound)
	} else if err != nil {
		return nil, err
	}
	defer object.Body.Close()
	data, err := io.ReadAll(object.Body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", adapters.ErrUnreachable, err)
	}
	return data, nil
}

func (s *store) Delete(ctx context.Context, name string) error {
	_, err := call(ctx, s.client.DeleteObject, &awss3.DeleteObjectInput{Bucket: &s.bucket, Key: new(s.folder + name)})
	return err
}

func (s *store) List(ctx context.Context, prefix string) iter.Seq2[blobs.Info, error] {
	return func(yield func(blobs.Info, error) bool) {
		query := &awss3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: new(s.folder + prefix), Delimiter: new("/")}
		for {
			page, err := call(ctx, s.client.ListObjectsV2, query)
			if err != nil {
				yield(blobs.Info{}, err)
				return
			}
			for _, object := range page.Contents {
				if !yield(s.describe(object), nil) {
					return
				}
			}
			if !aws.ToBool(page.IsTruncated) {
				return
			}
			query.ContinuationToken = page.NextContinuationToken
		}
	}
}

func (s *store) describe(object types.Object) blobs.Info {
	info := blobs.Info{Name: strings.TrimPrefix(aws.ToString(object.Key), s.folder), Size: aws.ToInt64(object.Size)}
	if object.LastModified != nil {
		info.Age = time.Since(*object.LastModified)
	}
	return info
}

// Close ends the store's idle connections.
func (s *store) Close() error {
	s.disconnect()
	return nil
}
