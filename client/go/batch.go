package nexcached

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
)

// The bodies of requests for many keys are put together here, which spares them json.Marshal's reflection and copies.

const (
	// maxBatch is the most keys that the server takes in one request.
	maxBatch = 1000
	// acceptValues asks for a batch reply that has, for each key in order, a big-endian int32 and then that many
	// bytes. A negative number is minus the status of a key that has no value.
	acceptValues = "Accept: application/vnd.nexcached.values\r\n"
)

var errBadBatch = fmt.Errorf("%w: the reply is not a whole batch of values", ErrUnavailable)

// entryBuffers spares the garbage collector the bodies of /batch/put.
var entryBuffers = sync.Pool{New: func() any { return new([]byte) }}

func batchRequest(target string, keys []string) request {
	size := len(`{"keys":[]}`)
	for _, key := range keys {
		size += len(key) + len(`"",`)
	}
	body := append(make([]byte, 0, size), `{"keys":`...)
	body = appendList(body, keys, func(b []byte, key string) []byte { return appendString(b, StoredKey(key)) })
	return request{method: http.MethodPost, target: target, body: append(body, '}')}
}

func appendEntries(b []byte, entries []entry) []byte {
	b = append(b, `{"entries":`...)
	b = appendList(b, entries, appendEntry)
	return append(b, '}')
}

func appendEntry(b []byte, e entry) []byte {
	b = append(b, `{"value_base64":"`...)
	b = base64.StdEncoding.AppendEncode(b, e.body)
	b = append(b, '"')
	b = appendField(b, `,"key":`, e.storedKey)
	b = appendField(b, `,"content_type":`, e.contentType)
	b = appendField(b, `,"ttl":`, e.ttl)
	b = appendField(b, `,"stale_while_revalidate":`, e.stale)
	b = appendField(b, `,"lease":`, e.lease)
	if len(e.tags) > 0 {
		b = append(b, `,"tags":`...)
		b = appendList(b, e.tags, appendString)
	}
	return append(b, '}')
}

// appendField leaves out a field that has no value.
func appendField(b []byte, name, value string) []byte {
	if value == "" {
		return b
	}
	return appendString(append(b, name...), value)
}

func appendList[T any](b []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	b = append(b, '[')
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendItem(b, item)
	}
	return append(b, ']')
}

func appendString(b []byte, s string) []byte {
	if isCommon(s) {
		return append(append(append(b, '"'), s...), '"')
	}
	quoted, _ := json.Marshal(s) // a string always encodes
	return append(b, quoted...)
}

// records is what is left of a reply to acceptValues.
type records []byte

func (r *records) next() (body []byte, status int, err error) {
	if len(*r) < 4 {
		return nil, 0, errBadBatch
	}
	size, rest := int(int32(binary.BigEndian.Uint32(*r))), (*r)[4:]
	switch {
	case size < 0:
		*r = rest
		return nil, -size, nil
	case size > len(rest):
		return nil, 0, errBadBatch
	default:
		*r = rest[size:]
		return rest[:size:size], http.StatusOK, nil
	}
}
