package codec

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// CheckExported refuses a struct that holds data, and has no exported field to carry any of it.
func CheckExported(payload any) error {
	v := reflect.Indirect(reflect.ValueOf(payload))
	if v.Kind() != reflect.Struct || v.IsZero() {
		return nil
	}
	switch payload.(type) {
	case json.Marshaler, encoding.TextMarshaler:
		return nil
	}
	if slices.ContainsFunc(reflect.VisibleFields(v.Type()), reflect.StructField.IsExported) {
		return nil
	}
	return fmt.Errorf("%s has no exported field, so it would arrive empty; start its fields' names with a capital letter", v.Type())
}
