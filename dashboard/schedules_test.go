package dashboard_test

import (
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

func TestStoredSchedulesAreShownPageByPage(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{Queues: []string{"mail"}})
	scheduler, err := s.Schedules()
	expect.NoError(t, err)
	all := []schedules.Schedule{{Name: "hidden", Every: time.Hour, Queue: "other", Task: slmq.NewTask("digest", nil)}}
	for i := range 250 {
		name := fmt.Sprintf("<a&b>/%03d", i)
		all = append(all, schedules.Schedule{Name: name, Every: time.Hour, Queue: "mail", Task: slmq.NewTask("digest", nil)})
	}
	expect.NoError(t, scheduler.Put(t.Context(), all...), scheduler.Pause(t.Context(), "<a&b>/120"))
	id, err := scheduler.Run(t.Context(), "<a&b>/120")
	expect.NoError(t, err)

	next := regexp.MustCompile(`rel="next" href="\./([^"]*)"`)
	var rows []int
	for link := []string{"", "schedules"}; link != nil; {
		text := s.request(html.UnescapeString(link[1]), nil).Text
		rows, link = append(rows, strings.Count(text, ">digest</td>")), next.FindStringSubmatch(text)
	}
	expect.Equal(t, "rows", rows, []int{100, 100, 50})
	s.request("schedules?prefix=%3Ca%26b%3E/120", nil).expect(t, http.StatusOK, "&lt;a&amp;b&gt;/120", ">paused<", id)
	s.request("schedules?prefix=absent", nil).expect(t, http.StatusOK, "No schedules match")
}
