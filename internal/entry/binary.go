package entry

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/nexcached/nexcached/internal/view"
)

// The binary form lists the attributes that are set. Each is an id, then a varint
// if the id is odd, or else a length and that many bytes. A reader skips an id that
// it doesn't know. A fleet stores this form, so an id never changes its meaning.
const (
	idContentType = 2 * iota
	idEncoding
	idTags
	idHeaders
	idOriginETag
	idLastModified
)

const (
	idStaleWhileRevalidate = 2*iota + 1
	idStaleIfError
	idStatus
	idLifetime
	idDate
	idDated
	idProvisional
)

// From idCommonType on, an id alone stands for one of commonTypes.
const idCommonType = 128

var commonTypes = []string{
	BinaryType, "application/json", "application/x-www-form-urlencoded", CounterType,
	"application/json; charset=utf-8", "text/plain; charset=utf-8", "text/plain;charset=UTF-8",
	"text/html", "text/html; charset=utf-8", "application/x-protobuf", "application/xml",
}

var errBinary = errors.New("the entry's attributes are cut short or unknown")

// Append appends the binary form of a.
func (a *Attributes) Append(dst []byte) []byte {
	if i := slices.Index(commonTypes, a.ContentType); i >= 0 {
		dst = append(dst, byte(idCommonType+i))
	} else {
		dst = appendText(dst, idContentType, a.ContentType)
	}
	dst = appendText(dst, idEncoding, a.Encoding)
	dst = appendText(dst, idTags, string(a.Tags))
	dst = appendText(dst, idHeaders, string(a.Origin.Headers))
	dst = appendText(dst, idOriginETag, a.Origin.ETag)
	dst = appendText(dst, idLastModified, a.Origin.LastModified)
	dst = appendNumber(dst, idStaleWhileRevalidate, int64(a.StaleWhileRevalidate))
	dst = appendNumber(dst, idStaleIfError, int64(a.StaleIfError))
	dst = appendNumber(dst, idStatus, int64(a.Origin.Status))
	dst = appendNumber(dst, idLifetime, int64(a.Origin.Lifetime))
	dst = appendNumber(dst, idDate, a.Origin.Date)
	dst = appendNumber(dst, idDated, a.Origin.Dated)
	if a.Provisional {
		dst = appendNumber(dst, idProvisional, 1)
	}
	return dst
}

func appendText(dst []byte, id byte, text string) []byte {
	if text == "" {
		return dst
	}
	return append(appendNumber(dst, id, int64(len(text))), text...)
}

func appendNumber(dst []byte, id byte, n int64) []byte {
	if n == 0 {
		return dst
	}
	return binary.AppendUvarint(append(dst, id), uint64(n))
}

// Decode sets the attributes that form lists, and leaves the others as they are.
// The strings point into form.
func (a *Attributes) Decode(form []byte) error {
	for len(form) > 0 {
		id := int(form[0])
		form = form[1:]
		if id >= idCommonType+len(commonTypes) {
			return errBinary
		}
		if id >= idCommonType {
			a.ContentType = commonTypes[id-idCommonType]
			continue
		}
		n, width := binary.Uvarint(form)
		if width <= 0 {
			return errBinary
		}
		form = form[width:]
		if id%2 == 1 {
			a.setNumber(id, int64(n))
			continue
		}
		if n > uint64(len(form)) {
			return errBinary
		}
		a.setText(id, view.String(form[:n]))
		form = form[n:]
	}
	return nil
}

func (a *Attributes) setText(id int, text string) {
	switch id {
	case idContentType:
		a.ContentType = text
	case idEncoding:
		a.Encoding = text
	case idTags:
		a.Tags = Tags(text)
	case idHeaders:
		a.Origin.Headers = Headers(text)
	case idOriginETag:
		a.Origin.ETag = text
	case idLastModified:
		a.Origin.LastModified = text
	}
}

func (a *Attributes) setNumber(id int, n int64) {
	switch id {
	case idStaleWhileRevalidate:
		a.StaleWhileRevalidate = time.Duration(n)
	case idStaleIfError:
		a.StaleIfError = time.Duration(n)
	case idStatus:
		a.Origin.Status = int(n)
	case idLifetime:
		a.Origin.Lifetime = time.Duration(n)
	case idDate:
		a.Origin.Date = n
	case idDated:
		a.Origin.Dated = n
	case idProvisional:
		a.Provisional = true
	}
}
