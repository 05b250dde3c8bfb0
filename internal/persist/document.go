package persist

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nexcached/nexcached/internal/entryjson"
)

const (
	maxMembers = 64
	// maxShort is more than the id or version of any dump takes.
	maxShort = 100
)

// ErrNewer says that a dump is of a version that this program does not know.
var ErrNewer = fmt.Errorf("the dump's version is newer than %d", latestVersion)

// A place is an object or an array of the document, as the window's context for it:
// before its first element, and after one.
type place struct{ first, later string }

var (
	inObject       = place{`{`, `{"":""`}
	inArray        = place{`[`, `[""`}
	inMembersArray = place{`{"":[`, `{"":[""`}
)

// outside is the context before and after the document, since one JSON text may follow another.
const outside = `""`

// document reads our dump, or GSF-nexCache's.
func (r *reading) document() error {
	r.context = outside
	if err := r.readMore(0); err != nil {
		return err
	}
	first, err := r.token()
	switch {
	case err != nil:
	case first == '{':
		err = r.members()
	case first == '[':
		err = r.elements(inArray, r.entry)
	case first != 'n':
		err = r.errorHere("expected a dump, which is an object or an array")
	}
	if err != nil {
		return err
	}
	r.context = outside
	return r.parse(func() error {
		_, err := r.parser.Token()
		switch {
		case !errors.Is(err, io.EOF):
			return errors.New("there is more after the end of the dump")
		case errors.Is(r.ended, io.EOF):
			return nil
		}
		return err
	})
}

func (r *reading) token() (kind jsontext.Kind, err error) {
	err = r.parse(func() (err error) {
		kind, err = r.parser.Token()
		return err
	})
	return kind, err
}

// elements calls element at each one of the object or array that has just been opened.
func (r *reading) elements(in place, element func(index int) error) error {
	var closed bool
	findEnd := func() (err error) {
		closed, err = r.parser.End()
		return err
	}
	r.context = in.first
	for index := 0; ; index++ {
		if err := r.parse(findEnd); err != nil || closed {
			return err
		}
		if err := element(index); err != nil {
			return err
		}
		r.context = in.later
	}
}

// members reads the outer object, in any order, since tools sort it.
func (r *reading) members() error {
	sawEntries, sawDictionaries := false, false
	err := r.elements(inObject, func(index int) error {
		if index == maxMembers {
			return r.errorHere("a dump has at most %d fields", maxMembers)
		}
		name, value, err := r.member()
		switch {
		case err != nil:
			return err
		case name == "entries":
			sawEntries = true
			return r.elements(inMembersArray, r.entry)
		case name == "dictionaries" && (sawEntries || sawDictionaries):
			return r.errorHere("the dictionaries must come once, before the entries")
		case name == "dictionaries":
			sawDictionaries = true
			return r.elements(inMembersArray, r.dictionary)
		}
		return r.checkMember(name, string(value[:min(len(value), maxShort)]))
	})
	if err == nil && !sawEntries {
		return r.errorHere(`there is no "entries" array`)
	}
	return err
}

// member reads a name and its value, which point into the window. Of the two long arrays it reads only the opening.
func (r *reading) member() (name string, value []byte, err error) {
	err = r.parse(func() (err error) {
		name, err = r.parser.Name()
		switch {
		case err != nil:
		case name == "entries" || name == "dictionaries":
			err = r.parser.Expect('[', "an array of "+name)
		default:
			value, err = r.parser.Value()
		}
		return err
	})
	return name, value, err
}

func (r *reading) checkMember(name, value string) error {
	switch name {
	case "id":
		r.id = hashID(strings.Trim(value, `"`))
	case "format":
		if value != strconv.Quote(formatName) {
			return r.errorHere("the format is not %q", formatName)
		}
	case "version":
		version, _ := strconv.ParseFloat(value, 64)
		if version > latestVersion {
			return ErrNewer
		}
		if version != plainVersion && version != compressedVersion && version != variantsVersion {
			return r.errorHere("the version must be a whole number from 1 to %d", latestVersion)
		}
	}
	return nil
}

func (r *reading) dictionary(index int) error {
	if index == entryjson.MaxDictionaries {
		return r.errorHere("a dump has at most %d dictionaries", entryjson.MaxDictionaries)
	}
	var raw []byte
	err := r.parse(func() (err error) {
		raw, err = r.parser.Value()
		return err
	})
	if err != nil {
		return err
	}
	d := r.dictionaries.Decode(raw)
	if d == nil {
		return nil
	}
	release, err := r.sink.holdDictionary(d)
	if release != nil {
		r.releases = append(r.releases, release)
	}
	return err
}

func (r *reading) errorHere(format string, args ...any) error {
	return entryjson.ErrorAt(r.position(), fmt.Errorf(format, args...))
}
