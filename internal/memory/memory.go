// Package memory keeps the process within its bound. The entries get nearly all of the
// memory. Traffic has one Account: a small share of its own, and a loan from the entries
// that has a cap, and goes back when the traffic has passed.
//
// Each kind of traffic holds a Class of the account. It reserves what it keeps on the Go
// heap, and reads bodies into Buffers, which are mapped apart from the heap.
//
//	class.go    the calls that users make
//	buffer.go   a body, which takes memory as it arrives
//	account.go  who may have memory now, and the queue of those who may not
//	loan.go     where it comes from: the loan, divided between the heap and mappings
//	runtime.go  the heap's part follows what the Go runtime is measured to keep
//	map.go      the system's calls
package memory

import (
	"context"
	"errors"
	"time"
)

// A wait for memory with no deadline of its own ends when its class's queue has not
// moved for patience, and after longestWait at the latest.
const (
	patience    = 2 * time.Second
	longestWait = 30 * time.Second
)

// ErrBusy says that no memory came free in time.
var ErrBusy = errors.New("other requests hold all the memory that they may")

// NoWait is a context that has ended with ErrBusy. Under it, memory is granted at once or not at all.
var NoWait = func() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(ErrBusy)
	return ctx
}()

// A Queuer is a context that is told when its work joins the queue for memory, and when it leaves.
type Queuer interface {
	SetQueued(queued bool)
}

// LoanUnit divides every loan.
const LoanUnit = 16 << 10

// A Lender owns memory that it can do without: the cache.
type Lender interface {
	// Lend makes n more of the lender's bytes not resident, or reports that it can't.
	Lend(n int, evict bool) bool
	// Reclaim ends the loan of n bytes, which the borrower has made not resident.
	Reclaim(n int)
}

// RoundUp returns the least multiple of unit that is at least n.
func RoundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
