package dashboard

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"sync"
	"time"
)

// assets returns the embedded path of each file that is served, by its name. Every page links every style sheet and
// script, so a new one needs only to be put into the directory.
var assets = sync.OnceValue(func() map[string]string {
	paths := map[string]string{"idiomorph.min.js": "assets/idiomorph/idiomorph.min.js"}
	own, _ := fs.Glob(files, "assets/*.*") // the pattern is valid
	for _, file := range own {
		paths[path.Base(file)] = file
	}
	return paths
})

// assetNames returns the names with an extension in alphabetical order, which puts app.css and app.js first.
func assetNames(extension string) []string {
	names := slices.Sorted(maps.Keys(assets()))
	return slices.DeleteFunc(names, func(name string) bool { return path.Ext(name) != "."+extension })
}

func serveAsset(w http.ResponseWriter, r *http.Request) error {
	name := path.Base(r.URL.Path)
	content, err := files.ReadFile(assets()[name])
	if err != nil {
		return err
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	return nil
}
