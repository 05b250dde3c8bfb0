package server

import "context"

const (
	inputBuffer  = 4 << 10
	outputBuffer = 8 << 10

	// WorkerMemory is what a request under way reserves: a worker's buffers, its stack
	// of 8 KiB, its structures, and the ordinary headers of a request and its reply.
	WorkerMemory = inputBuffer + outputBuffer + 14<<10
)

// ConnectionMemory returns what an open connection reserves: a shallow stack, and its
// structures.
func ConnectionMemory(tls bool) int {
	if tls {
		return 12 << 10
	}
	return 6 << 10
}

// reserve waits for n bytes beyond WorkerMemory, which the caller must release.
func (w *worker) reserve(n int) error {
	extras := w.server.opts.Extras
	if extras.TryReserve(n) {
		return nil
	}
	w.markSlow()
	return extras.Reserve(context.Background(), n)
}

// reserveForRequest is reserve for bytes that endRequest releases.
func (w *worker) reserveForRequest(n int) error {
	err := w.reserve(n)
	if err == nil {
		w.extra += n
	}
	return err
}

// endRequest lets go of whatever the request has needed beyond WorkerMemory.
func (w *worker) endRequest() {
	w.request.release()
	w.reply.release()
	if w.extra > 0 {
		w.server.opts.Extras.Release(w.extra)
		w.extra = 0
	}
}
