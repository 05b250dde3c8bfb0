package origin

import (
	"bufio"
	"errors"
	"io"
	"net/http/httputil"
	"os"
	"sync"
	"time"
)

const (
	uploadBlock = 32 << 10
	// uploadMemory is a block, its copy in a chunk, and the goroutine's stack.
	uploadMemory = 2*uploadBlock + 8<<10
)

// An uploadError is a failure to read the caller's body.
type uploadError struct{ error }

// An upload sends a request's body while the reply is read: an origin may refuse the body
// before its end, or answer each part as it comes, and stop reading until that is taken.
//
// Each block has the loader's timeout to be sent, and the reply's head has it after the last.
type upload struct {
	conn    *conn
	body    io.ReadCloser
	timeout time.Duration
	done    chan struct{}

	mu       sync.Mutex
	hasReply bool
	err      error
}

func startUpload(c *conn, body io.ReadCloser, length int64, timeout time.Duration) *upload {
	u := &upload{conn: c, body: body, timeout: timeout, done: make(chan struct{})}
	_ = c.SetReadDeadline(time.Time{}) // if it fails, so do the reads
	go func() {
		defer close(u.done)
		u.end(u.send(length))
	}()
	return u
}

func (u *upload) Write(p []byte) (int, error) {
	_ = u.conn.SetWriteDeadline(time.Now().Add(u.timeout)) // if it fails, so does the write
	return u.conn.Write(p)
}

func (u *upload) send(length int64) error {
	out := bufio.NewWriterSize(u, uploadBlock+32)
	var framed io.Writer = out
	if length < 0 {
		framed = httputil.NewChunkedWriter(out)
	}
	for block := make([]byte, uploadBlock); ; {
		n, err := u.body.Read(block)
		if err != nil && !errors.Is(err, io.EOF) {
			return uploadError{err}
		}
		_, _ = framed.Write(block[:n]) // Flush reports a failure
		if err != nil && length < 0 {
			_, _ = out.WriteString("0\r\n\r\n")
		}
		if failure := out.Flush(); failure != nil || err != nil {
			return failure
		}
	}
}

// end says how much longer the reply is awaited.
func (u *upload) end(err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.err = err
	_, callerFailed := errors.AsType[uploadError](err)
	switch {
	case callerFailed:
		u.conn.close() // so that the origin does not take a part for the whole
	case u.hasReply:
	case errors.Is(err, os.ErrDeadlineExceeded):
		_ = u.conn.SetReadDeadline(time.Now())
	default: // even after a failure, the origin may have said why
		_ = u.conn.SetReadDeadline(time.Now().Add(u.timeout))
	}
}

// answered is told how the wait for the reply's head has ended, and returns the true cause of a failure.
func (u *upload) answered(err error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.hasReply = true
	if _, callerFailed := errors.AsType[uploadError](u.err); callerFailed && err != nil {
		return u.err
	}
	_ = u.conn.SetReadDeadline(time.Now().Add(u.timeout))
	return err
}

// wait reports whether the whole body was sent.
func (u *upload) wait() bool {
	<-u.done
	return u.err == nil
}

// stop ends an upload whose connection has been closed.
func (u *upload) stop() {
	select {
	case <-u.done:
	default:
		_ = u.body.Close()
		<-u.done
	}
}
