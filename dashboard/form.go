package dashboard

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxForm = 1 << 20

// escapedField holds, as a query string, the hidden fields that a browser would alter. It rewrites line breaks, for one.
const escapedField = "escaped"

// escapeFields returns hidden fields in a form that comes back unchanged.
func escapeFields(fields url.Values) url.Values {
	wouldChange := func(value string) bool {
		return !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl)
	}
	plain, escaped := url.Values{}, url.Values{}
	for name, values := range fields {
		if slices.ContainsFunc(values, wouldChange) {
			escaped[name] = values
		} else {
			plain[name] = values
		}
	}
	if len(escaped) > 0 {
		plain.Set(escapedField, escaped.Encode())
	}
	return plain
}

// readForm reads the form of an action, unless the dashboard takes none.
func (d *dashboard) readForm(w http.ResponseWriter, r *http.Request) error {
	if d.ReadOnly {
		return errReadOnly
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	if err := r.ParseForm(); err != nil {
		return badRequest("%v", err)
	}
	escaped, err := url.ParseQuery(r.PostForm.Get(escapedField))
	if err != nil {
		return badRequest("%v", err)
	}
	maps.Copy(r.PostForm, escaped)
	return nil
}
