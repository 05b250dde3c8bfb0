// Package entryjson reads and writes the JSON form of entries, which batches and
// dumps share. Writing streams through a fixed buffer, and reading decodes over its
// own input, so a long value never takes its memory twice.
package entryjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nexcached/nexcached/internal/view"
)

const (
	// maxDepth bounds the nesting of a value that is given as JSON.
	maxDepth = 512
	// maxName is more than any known name takes, even with every letter escaped.
	maxName = 256
)

// InputError is a fault in JSON that was read. Its text quotes no key or value.
type InputError struct {
	Where string
	Cause error
}

func (e *InputError) Error() string { return e.Where + ": " + e.Cause.Error() }
func (e *InputError) Unwrap() error { return e.Cause }

// ErrorAt returns an InputError at a byte of the input.
func ErrorAt(offset int64, cause error) error {
	return &InputError{Where: fmt.Sprintf("at byte %d", offset), Cause: cause}
}

// A Parser reads JSON that lies in memory, and leaves it unchanged.
type Parser struct {
	decoder jsontext.Decoder
	source  bytes.Buffer
	text    []byte
}

var (
	parsers = sync.Pool{New: func() any { return new(Parser) }}
	// The library's check for duplicates would copy every name. Fields makes its own.
	parserOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true)}
)

// Reset starts over at the beginning of text.
func (p *Parser) Reset(text []byte) {
	p.text, p.source = text, *bytes.NewBuffer(text)
	p.decoder.Reset(&p.source, parserOptions...)
}

// Offset is the number of bytes that have been read.
func (p *Parser) Offset() int { return int(p.decoder.InputOffset()) }

// Locate turns one of the parser's errors into an InputError, for text that starts
// at base. The library's message is cut down to its cause, since it quotes names.
func (p *Parser) Locate(err error, base int64) error {
	offset := p.decoder.InputOffset()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = syntax.ByteOffset, syntax.Err
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return ErrorAt(base+offset, err)
}

// Value reads the next value's text. Nested values are read by token, because the
// library reads them whole by recursion, and a deep one would take megabytes of stack.
func (p *Parser) Value() (jsontext.Value, error) {
	if kind := p.decoder.PeekKind(); kind != '{' && kind != '[' {
		return p.decoder.ReadValue()
	}
	depth := p.decoder.StackDepth()
	_, _ = p.decoder.ReadToken() // the bracket that was peeked
	start := p.Offset() - 1
	for p.decoder.StackDepth() > depth {
		if _, err := p.decoder.ReadToken(); err != nil {
			return nil, err
		}
		if p.decoder.StackDepth() > depth+maxDepth {
			return nil, fmt.Errorf("JSON may nest %d levels at most", maxDepth)
		}
	}
	return p.text[start:p.Offset():p.Offset()], nil
}

// Name reads the name of an object's next member. It may point into the text.
func (p *Parser) Name() (string, error) {
	raw, err := p.decoder.ReadValue()
	if err != nil {
		return "", err
	}
	if bytes.IndexByte(raw, '\\') < 0 || len(raw) > maxName {
		return view.String(raw[1 : len(raw)-1]), nil
	}
	return view.String(unquote(bytes.Clone(raw))), nil
}

// Token reads one token, and returns its kind.
func (p *Parser) Token() (jsontext.Kind, error) {
	token, err := p.decoder.ReadToken()
	return token.Kind(), err
}

// Expect reads a token of the given kind.
func (p *Parser) Expect(kind jsontext.Kind, what string) error {
	got, err := p.Token()
	if err == nil && got != kind {
		return fmt.Errorf("expected %s", what)
	}
	return err
}

// End reads the end of an object or an array if that comes next, and reports whether it did.
func (p *Parser) End() (bool, error) {
	switch p.decoder.PeekKind() {
	case '}', ']', jsontext.KindInvalid: // reading that tells what is wrong
		_, err := p.Token()
		return err == nil, err
	default:
		return false, nil
	}
}
