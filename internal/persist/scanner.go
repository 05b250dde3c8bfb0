package persist

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/nexcached/nexcached/internal/compress"
	"github.com/nexcached/nexcached/internal/entryjson"
	"github.com/nexcached/nexcached/internal/memory"
)

const (
	maxMembers = 64
	// maxShort is more than the name, id or version of any dump takes.
	maxShort = 100
)

// ErrNewer says that a dump is of a version that this program does not know.
var ErrNewer = fmt.Errorf("the dump's version is newer than %d", compressedVersion)

// A scanner reads our dump, or GSF-nexCache's, and sends its entries down a pipeline.
type scanner struct {
	window
	parser   entryjson.Parser
	pipeline *pipeline
	chunk    *chunk // being filled

	longestSkipped int64         // the longest value that is passed over rather than refused
	heap           *memory.Class // the account for dictionaries
	reserved       int

	dictionaries *entryjson.Dictionaries
	id           dumpID
}

func (s *scanner) document() error {
	first, err := s.peek()
	if err != nil {
		return err
	}
	switch first {
	case '{':
		err = s.members()
	case '[':
		err = s.entries()
	case 'n':
		_, err = s.value()
	default:
		err = s.errorHere("expected a dump, which is an object or an array")
	}
	if err != nil {
		return err
	}
	_, err = s.peek()
	if err == nil {
		return s.errorHere("there is more after the end of the dump")
	}
	if errors.Is(err, io.ErrUnexpectedEOF) && errors.Is(s.ended, io.EOF) {
		return nil
	}
	return err
}

// members reads the outer object, in any order, since tools sort it.
func (s *scanner) members() error {
	sawEntries := false
	err := s.list('{', '}', func(index int) error {
		if index == maxMembers {
			return s.errorHere("a dump has at most %d fields", maxMembers)
		}
		name, err := s.name()
		switch {
		case err != nil:
			return err
		case name == "entries":
			sawEntries = true
			return s.entries()
		case name == "dictionaries" && (sawEntries || s.reserved > 0):
			return s.errorHere("the dictionaries must come once, before the entries")
		case name == "dictionaries":
			return s.list('[', ']', s.dictionary)
		}
		return s.member(name)
	})
	if err == nil && !sawEntries {
		return s.errorHere(`there is no "entries" array`)
	}
	return err
}

func (s *scanner) member(name string) error {
	raw, err := s.value()
	if err != nil {
		return err
	}
	text := string(raw[:min(len(raw), maxShort)])
	switch name {
	case "id":
		s.id = hashID(strings.Trim(text, `"`))
	case "format":
		if text != strconv.Quote(formatName) {
			return s.errorHere("the format is not %q", formatName)
		}
	case "version":
		version, _ := strconv.ParseFloat(text, 64)
		if version > compressedVersion {
			return ErrNewer
		}
		if version != plainVersion && version != compressedVersion {
			return s.errorHere("the version must be the number %d or %d", plainVersion, compressedVersion)
		}
	}
	return nil
}

func (s *scanner) dictionary(index int) error {
	if index == entryjson.MaxDictionaries {
		return s.errorHere("a dump has at most %d dictionaries", entryjson.MaxDictionaries)
	}
	raw, err := s.value()
	if err != nil {
		return err
	}
	if !s.heap.TryReserve(compress.DictionaryMemory) {
		return memory.ErrBusy
	}
	s.reserved += compress.DictionaryMemory
	s.dictionaries.Decode(raw)
	return nil
}

func (s *scanner) entries() error {
	return s.list('[', ']', func(index int) error {
		if err := s.entry(index); err != nil {
			return fmt.Errorf("entries[%d]: %w", index, err)
		}
		return nil
	})
}

func (s *scanner) entry(index int) error {
	if len(s.chunk.records) == chunkRecords {
		next := s.readMore // which moves the text out of the full chunk's buffer
		if s.long != nil {
			next = s.nextChunk
		}
		if err := next(); err != nil {
			return err
		}
	}
	var fields entryjson.Fields
	read := func() error { return s.parser.DumpEntry(&fields) }
	err := s.parse(read)
	passedOver := errors.Is(err, ErrEntryTooLong) && fields.ValueAt > 0
	if passedOver {
		err = s.emptyString(fields.ValueAt, s.longestSkipped)
		if err == nil {
			err = s.parse(read)
		}
	}
	if err != nil {
		return err
	}
	s.chunk.records = s.chunk.records[:len(s.chunk.records)+1]
	rec := &s.chunk.records[len(s.chunk.records)-1]
	rec.fields, rec.index, rec.end, rec.passedOver = fields, index, s.offset, passedOver
	return nil
}
