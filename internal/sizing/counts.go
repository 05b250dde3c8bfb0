package sizing

const (
	// The past counts half after halfLife, if that leaves leastSamples. It does so after
	// mostSamples in any case.
	halfLife                  = 10_000 // ms
	leastSamples, mostSamples = 1000, 1 << 17

	// latestReads is the span of the moving average that tells when the traffic has changed.
	latestReads = 512
)

// counts are the recent reads. Sampled ones are scaled up.
type counts struct {
	hits, misses float64
	latest       float64

	samples       int
	sampledMisses float64
	// changed has, for each smaller size, the hits that would have missed, and for each
	// larger size the misses that would have hit.
	changed  [segments]float64
	halvedAt int64
}

func (c *counts) read(hit bool) {
	var outcome float64
	if hit {
		outcome = 1
	}
	c.hits += outcome
	c.misses += 1 - outcome
	c.latest += (outcome - c.latest) / min(c.hits+c.misses, latestReads)
}

// sampledHit counts a hit of a key that the sizes from segment on would hold.
func (c *counts) sampledHit(segment int, scale uint64) {
	c.samples++
	for smaller := range min(segment, present) {
		c.changed[smaller] += float64(scale)
	}
}

// sampledMiss counts a miss of a key that the sizes from segment on would hold.
func (c *counts) sampledMiss(segment int, scale uint64) {
	c.samples++
	c.sampledMisses += float64(scale)
	for larger := max(segment, present+1); larger < segments; larger++ {
		c.changed[larger] += float64(scale)
	}
}

func (c *counts) age(now int64) {
	if c.samples == 0 {
		c.halvedAt = now
	}
	if c.samples >= mostSamples || c.samples >= 2*leastSamples && now-c.halvedAt >= halfLife {
		c.halve()
		c.halvedAt = now
	}
}

func (c *counts) halve() {
	c.hits /= 2
	c.misses /= 2
	c.samples /= 2
	c.sampledMisses /= 2
	for size := range c.changed {
		c.changed[size] /= 2
	}
}

func (c *counts) hitRatios() (ratios [segments]float64) {
	if c.samples == 0 {
		return ratios
	}
	for size, changed := range c.changed {
		hits := c.hits
		switch {
		case size < present:
			hits = max(hits-changed, 0)
		case changed > 0:
			hits += c.misses * changed / c.sampledMisses
		}
		ratios[size] = min(hits/(c.hits+c.misses), 1)
	}
	return ratios
}
