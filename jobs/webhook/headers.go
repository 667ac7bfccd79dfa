package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf16"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/internal/text/codec"
	"github.com/slmq/go-slmq/jobs/internal/protocol"
	"github.com/slmq/go-slmq/slmq"
)

const (
	headerPrefix = "Slmq-Task-"

	// maxJSONHeaders bounds the metadata and the results together. Some servers refuse a request
	// whose headers pass 4 KiB, and a job that reads neither must not fail for their size.
	maxJSONHeaders = 3 << 10
)

// addJSONHeaders adds the task's metadata and the results that its graph gives it, or names them as omitted.
func (j *Job) addJSONHeaders(ctx context.Context, header http.Header) error {
	run := slmq.Current(ctx)
	if run == nil {
		return nil
	}
	graph, err := protocol.ReadGraph(ctx, maxJSONHeaders)
	graphTooLarge := errors.Is(err, protocol.ErrGraphTooLarge)
	if err != nil && !graphTooLarge {
		return err
	}
	metadata := run.Metadata()

	var omitted []string
	room := maxJSONHeaders
	for _, field := range []struct {
		name  string
		value any
		empty bool
	}{{"Metadata", metadata, len(metadata) == 0}, {"Graph", graph, graph.IsEmpty()}} {
		if field.empty {
			continue
		}
		encoded, err := codec.JSON{}.Marshal(field.value)
		if err != nil {
			return err
		}
		text := escapeToASCII(string(encoded))
		if len(text) > room {
			omitted = append(omitted, strings.ToLower(field.name))
			continue
		}
		header.Set(headerPrefix+field.name, text)
		room -= len(text)
	}
	if graphTooLarge {
		omitted = append(omitted, "graph")
	}
	if omitted != nil {
		header.Set(headerPrefix+"Omitted", strings.Join(omitted, ", "))
		j.warnOfOmission.Do(func() {
			run.Logger().Warn(`the HTTP job does not get what is too long for a header; "whole-task" sends it in the body`,
				zap.Strings("omitted", omitted))
		})
	}
	return nil
}

// escapeToASCII rewrites compact JSON so that it means the same in any encoding that a server reads headers in.
func escapeToASCII(json string) string {
	var out strings.Builder
	for _, r := range json {
		if r < unicode.MaxASCII {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
