package php

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

func serialize(dst []byte, v value) []byte {
	switch v := v.(type) {
	case bool:
		if v {
			return append(dst, "b:1;"...)
		}
		return append(dst, "b:0;"...)
	case int64:
		return fmt.Appendf(dst, "i:%d;", v)
	case float64:
		return fmt.Appendf(dst, "d:%s;", floatText(v))
	case string:
		return fmt.Appendf(dst, `s:%d:"%s";`, len(v), v)
	case *array:
		return v.serialize(dst)
	}
	return append(dst, "N;"...)
}

func (a *array) serialize(dst []byte) []byte {
	if a.class == "" {
		dst = append(dst, "a:"...)
	} else {
		dst = fmt.Appendf(dst, `O:%d:"%s":`, len(a.class), a.class)
	}
	dst = fmt.Appendf(dst, "%d:{", len(a.entries))
	for _, e := range a.entries {
		if isIndex(e.key) {
			dst = fmt.Appendf(dst, "i:%s;", e.key)
		} else {
			dst = serialize(dst, e.key)
		}
		dst = serialize(dst, e.value)
	}
	return append(dst, '}')
}

func floatText(f float64) string {
	if math.IsInf(f, 1) {
		return "INF" // PHP does not read a plus sign here
	}
	return strings.ToUpper(strconv.FormatFloat(f, 'g', -1, 64))
}
