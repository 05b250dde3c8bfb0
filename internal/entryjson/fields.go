package entryjson

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// A field is one of the members that an entry may have.
type field int

const (
	unknownField field = iota
	keyField
	contentTypeField
	encodingField
	tagsField
	expiresAtField
	ttlField
	whileRevalidateField
	ifErrorField
	leaseField // a dump's is passed over
	valueField
	base64Field
	// Only a dump has those from here on.
	compressedField
	statusField
	headersField
	headersBase64Field
	etagField
	lastModifiedField
	lifetimeField
	dateField
	datedField
	fieldCount
)

var fieldNames = [fieldCount]string{
	keyField: "key", contentTypeField: "content_type", encodingField: "content_encoding", tagsField: "tags",
	expiresAtField: "expires_at", ttlField: "ttl", leaseField: "lease",
	whileRevalidateField: "stale_while_revalidate", ifErrorField: "stale_if_error",
	valueField: "value", base64Field: "value_base64", compressedField: "value_compressed",
	statusField: "origin_status", headersField: "origin_headers", headersBase64Field: "origin_headers_base64",
	etagField: "origin_etag", lastModifiedField: "origin_last_modified",
	lifetimeField: "origin_lifetime", dateField: "origin_date", datedField: "origin_dated",
}

func (f field) String() string { return fieldNames[f] }

func fieldNamed(name string) field {
	switch name { // the common ones, and their names in a file of GSF-nexCache
	case "key", "Key":
		return keyField
	case "value", "Value":
		return valueField
	case "expires_at", "ExpiresAt":
		return expiresAtField
	}
	for f := keyField; f < fieldCount; f++ {
		if fieldNames[f] == name {
			return f
		}
	}
	return unknownField
}

// Fields are the members of one entry: found in the text, and not yet decoded.
type Fields struct {
	text  []byte
	spans [fieldCount]struct{ start, end uint32 }

	// ValueAt is how far the parser had gone when the value's name ended, or zero before that.
	ValueAt  int
	nexCache bool // the entry is GSF-nexCache's, whose strings are JSON too
	repeated bool
}

// DumpEntry finds the fields of a dump's entry, and passes over those that it doesn't know.
func (p *Parser) DumpEntry(f *Fields) error { return p.entry(f, true) }

func (p *Parser) entry(f *Fields, inDump bool) error {
	*f = Fields{text: p.text}
	start := p.Offset()
	if err := p.Expect('{', "an entry, which is an object"); err != nil {
		return err
	}
	for p.decoder.PeekKind() != '}' {
		name, err := p.Name()
		if err != nil {
			return err
		}
		found := fieldNamed(name)
		if !inDump && (found == unknownField || found >= compressedField) {
			return fmt.Errorf("an entry has no field %.40q", name)
		}
		if found >= valueField && found <= compressedField {
			f.ValueAt, f.nexCache = p.Offset()-start, f.nexCache || name == "Value"
		}
		raw, err := p.Value()
		if err != nil {
			return err
		}
		// Null stands for an absent field, but is a value like any other.
		if found != unknownField && (raw[0] != 'n' || found == valueField) {
			f.repeated = f.repeated || f.has(found)
			f.spans[found].start, f.spans[found].end = uint32(p.Offset()-len(raw)), uint32(p.Offset())
		}
	}
	_, err := p.decoder.ReadToken()
	return err
}

func (f *Fields) has(which field) bool { return f.spans[which].end != 0 }

// raw is a field's JSON. It is empty if the field is absent.
func (f *Fields) raw(which field) jsontext.Value {
	span := f.spans[which]
	return f.text[span.start:span.end:span.end]
}

func (f *Fields) isString(which field) bool {
	return f.has(which) && f.text[f.spans[which].start] == '"'
}
