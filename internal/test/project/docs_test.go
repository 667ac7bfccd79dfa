package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// files returns the text of each file of the repository with that extension.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	found := map[string]string{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && (entry.Name()[0] == '.' || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if err == nil && filepath.Ext(path) == extension {
			var data []byte
			data, err = os.ReadFile(path)
			found[path] = strings.ReplaceAll(string(data), "\r\n", "\n")
		}
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("%d %s files: %v", len(found), extension, err)
	}
	return found
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

// Each paragraph of a Go sample stands in code that is compiled.
func TestGoSamplesAreCompiled(t *testing.T) {
	t.Parallel()
	var code strings.Builder
	for _, text := range files(t, ".go") {
		code.WriteString(words(text))
	}
	sample := regexp.MustCompile("(?s)```go\n(.*?)```")
	pages := files(t, ".md")
	delete(pages, filepath.Clean(tutorial)) // its own test builds it
	for path, text := range pages {
		for _, match := range sample.FindAllStringSubmatch(text, -1) {
			for paragraph := range strings.SplitSeq(match[1], "\n\n") {
				if !strings.Contains(code.String(), words(paragraph)) {
					t.Errorf("%s: no Go file has\n%s", path, paragraph)
				}
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	pages := files(t, ".md")
	link, heading, punctuation := regexp.MustCompile(`\]\(([^):\s]+)\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	anchors := map[string]bool{}
	for path, text := range pages {
		for _, match := range heading.FindAllStringSubmatch(text, -1) {
			anchors[path+"#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")] = true
		}
	}
	for path, text := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !anchors[target+"#"+anchor] {
				t.Errorf("%s links to %s, which is not there", path, match[1])
			}
		}
		if name := filepath.Base(path); filepath.Dir(path) == filepath.Join(root, "docs") && !strings.Contains(pages[filepath.Join(root, "README.md")], "docs/"+name) {
			t.Errorf("the README does not list docs/%s", name)
		}
	}
}
