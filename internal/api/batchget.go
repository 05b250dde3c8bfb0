package api

import (
	"net/http"
	"strings"

	"github.com/nexcached/nexcached/internal/loader"
	"github.com/nexcached/nexcached/internal/persist"
)

const (
	// loadsAhead is how many of a batch's misses load side by side.
	loadsAhead = 64
	// holdLimit is the size above which a value that was loaded ahead and stored is
	// let go until its turn, so that later keys don't hold the memory that earlier ones need.
	holdLimit = 32 << 10
)

func (a *API) batchGet(w reply, r *http.Request) error {
	p := parse(r, "load")
	b := &batchRead{API: a, request: p.read()}
	keys, release, err := readBatch(a, &p, streamCost, a.Codec.Keys)
	if err != nil {
		return err
	}
	if b.missing, err = a.Store.Missing(keys); err != nil {
		release()
		return err
	}
	b.keys = keys
	streamJSON(w, release, b.write)
	return nil
}

// A batchRead writes entries in the order asked, while loads run ahead of it.
type batchRead struct {
	*API
	request loader.Request
	keys    []string
	missing []bool

	considered int          // keys before this index have been started, or need no load
	ahead      []*earlyLoad // in the order of their keys
}

type earlyLoad struct {
	index  int
	done   chan struct{}
	result loader.Result
	err    error
}

type failure struct {
	key string
	refusal
}

func (b *batchRead) write(out *persist.Writer) error {
	var (
		written int
		absent  []string
		failed  []failure
	)
	out.Raw(`{"entries":[`)
	for i, key := range b.keys {
		if out.Err() != nil {
			if len(b.ahead) == 0 {
				return out.Err()
			}
			b.considered = len(b.keys) // the client has gone: only see out what has started
		}
		res, err := b.read(i)
		if b.count(&res); err == nil {
			out.Comma(written)
			out.Entry(res.Item)
			_ = res.Item.Close()
			written++
		} else if r := b.explain(err); r.status == http.StatusNotFound {
			absent = append(absent, key)
		} else {
			failed = append(failed, failure{key, r})
		}
	}
	out.Raw(`],"missing":[`)
	for i, key := range absent {
		out.Comma(i)
		out.String("", key)
	}
	out.Raw(`],"failed":[`)
	for i, f := range failed {
		out.Comma(i)
		out.String(`{"key":`, f.key)
		out.Int(`,"status":`, f.status)
		out.String(`,"detail":`, strings.ToValidUTF8(f.detail, "?"))
		out.Raw("}")
	}
	out.Raw("]}\n")
	return nil
}

func (b *batchRead) read(i int) (loader.Result, error) {
	b.loadAhead(i + 1)
	req := b.request
	req.Key = b.keys[i]
	if len(b.ahead) == 0 || b.ahead[0].index != i {
		return b.Loader.Get(req)
	}
	early := b.ahead[0]
	b.ahead = b.ahead[1:]
	<-early.done
	b.jobs.Release(loadCost)
	if early.err != nil || early.result.Item != nil {
		return early.result, early.err
	}
	req.Mode = loader.OnMiss
	res, err := b.Loader.Get(req)
	early.result.Item = res.Item
	return early.result, err
}

// loadAhead starts the loads of keys from an index on, as far as there is memory
// for them. A key that it passes over is loaded in its turn.
func (b *batchRead) loadAhead(from int) {
	if b.request.Mode == loader.Never {
		return
	}
	for b.considered = max(b.considered, from); b.considered < len(b.keys) && len(b.ahead) < loadsAhead; b.considered++ {
		req := b.request
		req.Key = b.keys[b.considered]
		if !b.missing[b.considered] && req.Mode != loader.Always || !b.Loader.Loads(req.Key) {
			continue
		}
		if !b.jobs.TryAcquire(loadCost) {
			return
		}
		early := &earlyLoad{index: b.considered, done: make(chan struct{})}
		b.ahead = append(b.ahead, early)
		go early.run(b.Loader, req)
	}
}

func (e *earlyLoad) run(l *loader.Loader, req loader.Request) {
	defer close(e.done)
	e.result, e.err = l.Get(req)
	if it := e.result.Item; it != nil && it.Size > holdLimit && (e.result.Stored || e.result.Cached) {
		_ = it.Close()
		e.result.Item = nil
	}
}
