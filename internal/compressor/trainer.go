package compressor

import (
	"math"
	"slices"

	"github.com/nexcached/nexcached/internal/compress"
)

// mostRounds is the longest time between two trainings. A round is a 32nd of the room.
const mostRounds = 64

// A trainer chooses the dictionary. It chooses anew when the ratio of compression has
// changed, and otherwise ever more seldom.
type trainer struct {
	store      Store
	room       int
	dictionary *compress.Dictionary // for the values that are compressed now; may be nil

	seen          int     // bytes of the backlog, ever
	roundEnd      int     // in those bytes
	plain, stored int     // of this round
	usualRatio    float64 // of the round after the last training
	wait, waited  int     // rounds
}

func (t *trainer) observe(plain, stored int) {
	t.plain += plain
	t.stored += stored
}

func (t *trainer) trainIfDue() {
	held := t.store.Dictionaries()
	if t.dictionary != nil && !slices.Contains(held, t.dictionary) { // it went with its last entry
		*t = trainer{store: t.store, room: t.room}
	}
	if t.seen < t.roundEnd {
		return
	}
	ratioChanged := t.endRound()
	if ratioChanged || t.waited >= t.wait {
		t.train(held)
	}
}

func (t *trainer) endRound() (ratioChanged bool) {
	ratio := float64(t.plain+1) / float64(t.stored+1)
	if t.waited == 0 {
		t.usualRatio = ratio
	}
	t.roundEnd, t.plain, t.stored = t.seen+max(t.room/32, 256<<10), 0, 0
	t.waited++
	return math.Abs(ratio-t.usualRatio) > t.usualRatio/8
}

// train tries the held dictionaries on the values that are next, and takes the best. It
// learns a new one too, and takes that if it is better by a tenth.
func (t *trainer) train(held []*compress.Dictionary) {
	sampleBytes := min(compress.MaxSampleBytes, max(t.room/64, 256<<10))
	cost := sampleBytes + compress.TrainingMemory(sampleBytes) + compress.DictionaryMemory
	if !t.store.Memory().TryReserve(cost) {
		return // until the next round
	}
	t.wait, t.waited = min(max(2*t.wait, 1), mostRounds), 0
	samples := t.store.Sample(sampleBytes)
	best, bestSize := t.bestOf(held, samples)
	var learnt *compress.Dictionary
	if t.hasRoomBeside(held) {
		learnt = samples.Train(t.store.Yield)
	}
	better := learnt != nil && 10*samples.CompressedSize(learnt) <= 9*bestSize
	t.store.Memory().Release(cost)

	if better && t.store.AddDictionary(learnt) {
		best, t.wait = learnt, 1
	}
	t.dictionary = best
}

// bestOf returns the dictionary that makes the samples shortest. Among equals, as when
// there are no samples, the one in use stays.
func (t *trainer) bestOf(held []*compress.Dictionary, samples *compress.Samples) (best *compress.Dictionary, bestSize int) {
	best, bestSize = t.dictionary, samples.CompressedSize(t.dictionary)
	for _, d := range held {
		if size := samples.CompressedSize(d); size < bestSize {
			best, bestSize = d, size
		}
		t.store.Yield()
	}
	return best, bestSize
}

// hasRoomBeside keeps the dictionaries to a 16th of the room, or to four.
func (t *trainer) hasRoomBeside(held []*compress.Dictionary) bool {
	total := compress.DictionaryMemory
	for _, d := range held {
		total += d.Memory()
	}
	return total <= max(t.room/16, 4*compress.DictionaryMemory)
}
