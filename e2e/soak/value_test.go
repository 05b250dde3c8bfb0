package soak

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

var epoch = time.Now()

// An instant orders the events of a run.
type instant int64

func now() instant { return instant(time.Since(epoch)) }

// byClient stands for the instant of a value that did not come from the origin.
const byClient instant = 0

// newValue returns a value from which any reader can tell whether it is whole, whose it is, and when the origin made it.
// Its owner is its key, followed by what tells its variant from the others.
func newValue(owner string, made instant, content []byte) string {
	body := fmt.Sprintf("%s\n%d\n%s", owner, made, content)
	return checksum(body) + body
}

func checksum(body string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(body))) }

func parseValue(owner, value string) (instant, error) {
	sum, body := value[:min(8, len(value))], value[min(8, len(value)):]
	rest, owned := strings.CutPrefix(body, owner+"\n")
	if !owned || sum != checksum(body) {
		return 0, fmt.Errorf("%q got %d wrong bytes: %.100q", owner, len(value), value)
	}
	digits, _, _ := strings.Cut(rest, "\n")
	made, err := strconv.ParseInt(digits, 10, 64)
	return instant(made), err
}

// content returns about size bytes, mostly of the round's own kind, so that each round outdates what compression has learnt.
func content(round, size int) []byte {
	if rand.N(5) == 0 {
		round = rand.N(round + 5)
	}
	switch round % 5 {
	case 0:
		return noise(size)
	case 2:
		return hex.AppendEncode(nil, noise(size/2))
	case 4:
		return bytes.Repeat(noise(20), size/20)
	}
	var records []byte
	for len(records) < size {
		records = fmt.Appendf(records, `{"id_%d":%d,"%x":"every record of this round has this","hash":"%x"},`,
			round, rand.Uint32(), strconv.Itoa(round*7919), noise(round%16))
	}
	return records
}

func noise(size int) []byte {
	var seed [32]byte
	copy(seed[:], strconv.FormatUint(rand.Uint64(), 16))
	random := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(random) // it never fails
	return random
}

func someSize() int {
	switch roll := rand.N(100); {
	case roll == 0:
		return rand.N(maxValue / 4)
	case roll < 10:
		return rand.N(40 << 10)
	default:
		return rand.N(600)
	}
}

type entry struct {
	Key    string `json:"key"`
	Text   string `json:"value,omitempty"`
	Base64 []byte `json:"value_base64,omitempty"`
	Lease  string `json:"lease,omitempty"`
}

func (e entry) value() string { return e.Text + string(e.Base64) }

// A batch is the body of any batch call or its reply, or a dump.
type batch struct {
	Entries    []entry           `json:"entries,omitempty"`
	Keys       []string          `json:"keys,omitempty"`
	Leases     map[string]string `json:"leases,omitempty"`
	Superseded []string          `json:"superseded,omitempty"`
}

func (b batch) String() string {
	text, _ := json.Marshal(b) // strings and bytes always encode
	return string(text)
}

// A listing is a page of GET /keys.
type listing struct {
	Keys []struct {
		row
		ExpiresAt *time.Time `json:"expires_at"`
	} `json:"keys"`
	Cursor string `json:"cursor"`
}

type row struct {
	Key     string `json:"key"`
	Size    int    `json:"size"`
	Variant bool   `json:"variant"`
}
