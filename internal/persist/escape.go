package persist

import (
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// What the library writes in a string for each byte of valid UTF-8, and its length.
// Copying from these takes no branch, which halves the time for values that are
// JSON, and so full of quotes.
var escapes, escapeLengths = func() (texts [256][8]byte, lengths [256]uint8) {
	for b := range texts {
		texts[b][0], lengths[b] = byte(b), 1
		if b < utf8.RuneSelf {
			quoted, _ := jsontext.AppendQuote(nil, texts[b][:1]) // ASCII is valid
			lengths[b] = uint8(copy(texts[b][:], quoted[1:len(quoted)-1]))
		}
	}
	return texts, lengths
}()

// appendEscaped appends valid UTF-8 as the inside of a JSON string. It goes by runs
// whose offsets fit in a byte, so that the inner loop needs no bounds check.
func appendEscaped(dst, text []byte) []byte {
	const run, room = 255 / len(`\u0000`), 256 + 8
	for len(text) > 0 {
		dst = slices.Grow(dst, room)
		out, end, n := (*[room]byte)(dst[len(dst):cap(dst)]), uint8(0), min(run, len(text))
		for _, b := range text[:n] {
			*(*[8]byte)(out[end:]) = escapes[b]
			end += escapeLengths[b]
		}
		dst, text = dst[:len(dst)+int(end)], text[n:]
	}
	return dst
}

func escapedLength(text []byte) (n int) {
	for _, b := range text {
		n += int(escapeLengths[b])
	}
	return n
}
