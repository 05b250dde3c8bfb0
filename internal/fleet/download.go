package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/nexcached/nexcached/internal/entry"
)

var errUnsteady = fmt.Errorf("%w: the value was replaced each time that it was fetched", entry.ErrUnreachable)

// complete returns r with its value or, if that has been replaced, the key's newer
// entry with its value. The result must be released.
func (s *Store) complete(ctx context.Context, p *partition, r *stored) (*stored, error) {
	var giveUp time.Time
	for r.size <= s.opts.MaxValue {
		if r.whole() {
			return r, nil
		}
		err := s.download(ctx, p, r)
		switch {
		case err != nil:
		case r.whole() && r.ETag() == r.etag:
			return r, nil
		case giveUp.IsZero():
			giveUp = time.Now().Add(callTimeout)
		case time.Now().After(giveUp):
			err = errUnsteady
		}
		if err != nil {
			r.release()
			return nil, err
		}
		if r, err = s.reread(ctx, p, r); err != nil {
			return nil, err
		}
	}
	return nil, entry.ErrOversized
}

// reread returns the entry that has replaced old. It hands on old's memory if that
// fits, so that no wait for memory lies between this read and its download.
func (s *Store) reread(ctx context.Context, p *partition, old *stored) (*stored, error) {
	r, err := s.read(ctx, p, old.Key)
	if err == nil && !r.whole() && r.size <= cap(old.body.B) {
		r.body = old.body
	} else {
		old.release()
	}
	return r, err
}

// download sets r's value to what its key holds now, as far as r's size leaves room.
func (s *Store) download(ctx context.Context, p *partition, r *stored) (err error) {
	if r.body == nil {
		r.body = s.opts.Values.Buffer(r.size)
		if err := r.body.Grow(ctx, r.size); err != nil {
			return err
		}
	}
	into := boundedWriter(r.body.B[:0])
	defer func() { r.Value = into }()
	if r.size > maxPipelined {
		return s.stream(ctx, p, r.size, &into, func(b valkey.Builder) valkey.Completed {
			return b.Arbitrary("HGET").Keys(p.keys[0] + ":entry:" + r.Key).Args("value").Blocking()
		})
	}
	// By the script, which leaves out a value that has grown beyond the memory reserved for it.
	reply, err := s.call(ctx, p, readScript, 2*r.size, number(r.size), "1", r.Key)
	if err != nil {
		return err
	}
	if again := p.decode(r.Key, array(reply)[0]); again != nil {
		into = append(into, again.Value...)
	}
	return nil
}

// A boundedWriter fills its capacity, and drops the rest.
type boundedWriter []byte

func (w *boundedWriter) Write(p []byte) (int, error) {
	*w = append(*w, p[:min(len(p), cap(*w)-len(*w))]...)
	return len(p), nil
}
