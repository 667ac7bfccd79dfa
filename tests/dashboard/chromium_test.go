package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/tests/browser"
)

// chromium is the browser that all tests share. The first that needs it starts it.
var chromium struct {
	once    sync.Once
	browser context.Context
	err     error
	stop    func()
}

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	m.Run()
	if chromium.stop != nil {
		chromium.stop()
	}
}

// startBrowser returns a Chromium that can reach only this machine.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	program := testserver.Program(t, "chromium")
	chromium.once.Do(func() { chromium.browser, chromium.stop, chromium.err = browser.Launch(program) })
	expect.NoError(t, chromium.err)
	return chromium.browser
}

// tab fails its test on a script's exception, or a breach of the content security policy.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T, browser context.Context) tab {
	ctx, closeTab := chromedp.NewContext(browser)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	messages := chromedp.Console(ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		for message, err := range messages {
			// Tests check the statuses of responses themselves, stop servers, and may focus a field before a page's first frame.
			expected := strings.Contains(message.Text, "the server responded with a status") ||
				strings.Contains(message.Text, "a document already has a focused element") ||
				strings.Contains(message.Text, "net::ERR_CONNECTION_") || strings.Contains(message.Text, "net::ERR_EMPTY_RESPONSE")
			if err == nil && !expected {
				t.Errorf("the browser's console: %s", message.Text)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		cancel()
		reader.Wait()
	})
	return tab{t, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	expect.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// load does something that loads a page, and checks its status. It waits out a count that the page is still making.
func (b tab) load(status int, step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.loadOnce(status, step)
	expect.Eventually(b.t, "the count is whole", func() bool {
		counting, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`!!document.querySelector("body:has(#live) [data-counting]")`))
		return err == nil && !counting
	})
}

func (b tab) loadOnce(status int, step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, step)
	expect.NoError(b.t, err)
	if int(response.Status) != status {
		b.t.Fatalf("%s: status %d, want %d\n%s", response.URL, response.Status, status, b.text("body"))
	}
}

func (b tab) open(url string) {
	b.t.Helper()
	b.load(200, chromedp.Navigate(url))
}

// follow clicks a link or a button. However soon it comes after another click, the two are no double click.
func (b tab) follow(selector string) {
	b.t.Helper()
	b.forgetClicks()
	b.load(200, chromedp.Click(chromedp.CSS(selector)))
}

func (b tab) forgetClicks() {
	b.t.Helper()
	evaluate[bool](b, `sessionStorage.removeItem("slmq-ignored-clicks"), true`)
}

func (b tab) fill(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func evaluate[T any](b tab, format string, args ...any) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	expect.NoError(b.t, err)
	return value
}

const textOf = `[...document.querySelectorAll(%q)].map(e => e.innerText).join("\n")`

func (b tab) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, textOf, selector)
}

func (b tab) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, `document.querySelectorAll(%q).length`, selector)
}

func (b tab) shows(selector string, texts ...string) {
	b.t.Helper()
	contains(b.t, b.text(selector), texts...)
}

// await waits for a page to update itself, or to lead to another.
func (b tab) await(selector, text string) {
	b.t.Helper()
	expect.Eventually(b.t, selector+" shows "+text, func() bool {
		time.Sleep(100 * time.Millisecond)
		shown, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf(textOf, selector)))
		return err == nil && strings.Contains(shown, text) // between two pages there is nothing to ask
	})
}

// centre returns the middle of an element, on the screen.
func (b tab) centre(selector string) [2]float64 {
	b.t.Helper()
	return evaluate[[2]float64](b,
		`(r => [r.x + r.width / 2, r.y + r.height / 2])(document.querySelector(%q).getBoundingClientRect())`, selector)
}

// doubleClick clicks one spot twice, whatever comes to lie there in between.
func (b tab) doubleClick(selector string, gap time.Duration) {
	b.t.Helper()
	b.forgetClicks()
	at := b.centre(selector)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
	time.Sleep(gap)
	b.do(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
}

func (b tab) prefer(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	expect.NoError(b.t, err)
}

// fits checks that the page needs no scrolling sideways, on a desk or a phone. It
// saves screenshots in the directory that SLMQ_TEST_SCREENSHOTS names.
func (b tab) fits(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 360}, {"dark", "dark", 1000}, {"light", "light", 1280}} {
		b.do(chromedp.EmulateViewport(screen.width, 720))
		if width := evaluate[int64](b, "document.documentElement.scrollWidth"); width > screen.width {
			b.t.Errorf("%s is %d pixels wide on a screen of %d", name, width, screen.width)
		}
		if dir := os.Getenv("SLMQ_TEST_SCREENSHOTS"); dir != "" {
			b.prefer(screen.scheme)
			image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			expect.NoError(b.t, err)
			expect.NoError(b.t, os.WriteFile(filepath.Join(dir, name+"-"+screen.name+".png"), image, 0o600))
		}
	}
}
