package batch

import (
	"slices"
	"strings"

	"github.com/nexcached/nexcached/internal/cache"
	"github.com/nexcached/nexcached/internal/entryjson"
	"github.com/nexcached/nexcached/internal/readthrough"
	"github.com/nexcached/nexcached/internal/view"
)

// JSON is the Format {"entries":[…],"missing":[…],"failed":[…]}.
type JSON struct {
	reply   Reply
	out     *entryjson.Writer
	entries int
	missing []string
	failed  []failure
}

type failure struct {
	key string
	err error
}

func (j *JSON) open(reply Reply) {
	j.out = entryjson.NewWriter(reply)
	if j.reply == nil {
		j.reply = reply
		j.out.Raw(`{"entries":[`)
	}
}

func (j *JSON) close() error {
	out := j.out
	j.out = nil
	return out.Close()
}

func (j *JSON) value(it *cache.Item) error {
	j.out.Comma(j.entries)
	j.out.Entry(it)
	j.entries++
	return j.out.Err()
}

func (j *JSON) noValue(key string, err error) error {
	if readthrough.IsMiss(err) {
		j.missing = append(j.missing, key)
	} else {
		j.failed = append(j.failed, failure{key, err})
	}
	return j.out.Err()
}

func (j *JSON) end(leases *leases) {
	j.out.Raw(`],"missing":[`)
	for i, key := range j.missing {
		j.out.Comma(i)
		j.out.String("", key)
	}
	j.out.Raw(`],"failed":[`)
	for i, f := range j.failed {
		status, detail := j.reply.Explain(f.err)
		j.out.Comma(i)
		j.out.String(`{"key":`, f.key)
		j.out.Int(`,"status":`, status)
		j.out.String(`,"detail":`, strings.ToValidUTF8(detail, "?"))
		j.out.Raw("}")
	}
	if leases == nil {
		j.out.Raw("]}\n")
		return
	}
	j.out.Raw("],")
	for members := range slices.Chunk(leases.object()[len("{"):], 512) {
		j.out.Raw(view.String(members))
	}
	j.out.Raw("\n")
}
