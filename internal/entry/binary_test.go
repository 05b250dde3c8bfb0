package entry

import (
	"encoding/hex"
	"reflect"
	"testing"
	"time"
)

var everyAttribute = Attributes{
	ContentType: "application/json", Encoding: "br", Tags: "a,b", StaleWhileRevalidate: time.Second, StaleIfError: 1,
	Origin: Origin{Status: 203, Headers: "A:b\n", ETag: `"e"`, LastModified: "then", Lifetime: 2, Date: 3, Dated: 4}, Provisional: true,
}

// A fleet holds this form, so it must never change.
func TestTheBinaryFormIsFixedAndWhole(t *testing.T) {
	const form = "81020262720403612c620604413a620a08032265220a047468656e018094ebdc03030105cb01070209030b040d01"
	if got := hex.EncodeToString(everyAttribute.Append(nil)); got != form {
		t.Errorf("got %s", got)
	}
	for _, fields := range []reflect.Value{reflect.ValueOf(everyAttribute), reflect.ValueOf(everyAttribute.Origin)} {
		for field, value := range fields.Fields() {
			if value.IsZero() {
				t.Errorf("%s is missing from this test", field.Name)
			}
		}
	}
	var got Attributes
	later := append(everyAttribute.Append(nil), 100, 1, 'x', 101, 7) // with two attributes of a later version
	if err := got.Decode(later); err != nil || got != everyAttribute {
		t.Errorf("read back as %+v, %v", got, err)
	}
}

func FuzzAttributes(f *testing.F) {
	f.Add(everyAttribute.Append(nil))
	f.Add([]byte{0, 200})
	f.Fuzz(func(t *testing.T, form []byte) {
		var first, second Attributes
		if first.Decode(form) != nil {
			return
		}
		if err := second.Decode(first.Append(nil)); err != nil || first != second {
			t.Fatalf("%+v reads back as %+v, %v", first, second, err)
		}
	})
}
