package persist

import (
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// escapes holds what the library writes for each byte of valid UTF-8 in a string:
// the text, and in the top byte its length. Copying from it takes no branch, and a
// quarter of the library's own time on values that are JSON, and so full of quotes.
var escapes = func() (table [256]uint64) {
	for b := range table {
		text := [8]byte{0: byte(b), 7: 1}
		if b < utf8.RuneSelf {
			quoted, _ := jsontext.AppendQuote(nil, text[:1]) // ASCII is valid
			text[7] = byte(copy(text[:], quoted[1:len(quoted)-1]))
		}
		table[b] = binary.LittleEndian.Uint64(text[:])
	}
	return table
}()

// appendEscaped appends valid UTF-8 as the inside of a JSON string.
func appendEscaped(dst, text []byte) []byte {
	end := uint(len(dst))
	dst = slices.Grow(dst, 6*len(text)+8)
	dst = dst[:cap(dst)]
	for _, b := range text {
		binary.LittleEndian.PutUint64(dst[end:end+8:end+8], escapes[b])
		end += uint(escapes[b] >> 56)
	}
	return dst[:end]
}

func escapedLength(text []byte) (n int) {
	for _, b := range text {
		n += int(escapes[b] >> 56)
	}
	return n
}
