package batch

import (
	"bufio"
	"encoding/binary"
	"net/http"
	"sync"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/readthrough"
)

// RawType is the media type of Raw.
const RawType = "application/vnd.nexcached.values"

// Raw is the Format that a client need not unescape. For each key in order it has a
// big-endian int32: the length of the value that follows, or else minus the status
// that a read of the key alone would get. If the batch asked for leases, one more value
// follows: their JSON object.
type Raw struct {
	reply Reply
	out   *bufio.Writer
}

var rawWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, formatMemory) }}

func (r *Raw) open(reply Reply) {
	r.reply, r.out = reply, rawWriters.Get().(*bufio.Writer)
	r.out.Reset(reply)
}

func (r *Raw) close() error {
	err := r.out.Flush()
	r.out.Reset(nil)
	rawWriters.Put(r.out)
	r.out = nil
	return err
}

func (r *Raw) value(it *cache.Item) error {
	if err := r.number(it.Size); err != nil {
		return err
	}
	_, err := it.WriteTo(r.out)
	return err
}

func (r *Raw) noValue(_ string, err error) error {
	status := http.StatusNotFound
	if !readthrough.IsMiss(err) {
		status, _ = r.reply.Explain(err)
	}
	return r.number(-status)
}

func (r *Raw) number(n int) error {
	_, err := r.out.Write(binary.BigEndian.AppendUint32(r.out.AvailableBuffer(), uint32(n)))
	return err
}

func (r *Raw) end(leases *leases) {
	if leases != nil {
		text := leases.object()
		_ = r.number(len(text)) // close reports a failure
		_, _ = r.out.Write(text)
	}
	r.reply.Remaining(r.out.Buffered())
}
