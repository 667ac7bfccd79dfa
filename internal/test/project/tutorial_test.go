package project

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
)

const tutorial = root + "/docs/tutorial.md"

// The test follows the text: it writes each block that starts with a file's name, and runs each console session.
func TestTheTutorialWorksAsWritten(t *testing.T) {
	onlyUnderMake(t)
	text, err := os.ReadFile(tutorial)
	expect.NoError(t, err)
	tree, err := filepath.Abs(root)
	expect.NoError(t, err)
	dir := filepath.Join(t.TempDir(), "shop")
	expect.NoError(t, os.Mkdir(dir, 0o700), os.Symlink(tree, filepath.Join(dir, "../go-slmq")))

	fileName := regexp.MustCompile(`^(?://|#) (\S+)\n`)
	for _, block := range regexp.MustCompile("(?s)```(go|yaml|console)\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		if kind, content := block[1], block[2]; kind == "console" {
			follow(t, dir, content)
		} else {
			expect.NoError(t, os.WriteFile(filepath.Join(dir, fileName.FindStringSubmatch(content)[1]), []byte(content), 0o600))
		}
	}
	expect.Equal(t, "what gofmt would change", run(t, dir, nil, "gofmt", "-l", "."), "")
}

// follow runs the commands of a session, each of which must print the lines below it. In those, "..." is any text.
func follow(t *testing.T, dir, session string) {
	var output string
	for line := range strings.Lines(session) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			output = run(t, dir, []string{"GOWORK=off", "DATABASE_URL="}, "sh", "-c", "exec 2>&1; "+command)
			continue
		}
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(line)), `\.\.\.`, ".*")
		if !regexp.MustCompile("(?m)^" + pattern + "$").MatchString(output) {
			t.Fatalf("no line is %q:\n%s", line, output)
		}
	}
}
