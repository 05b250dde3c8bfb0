package entry

import "errors"

// What an operation on a store can fail with.
var (
	ErrAbsent      = errors.New("the key is not in the cache")
	ErrExpired     = errors.New("the key has expired")
	ErrExists      = errors.New("the key is already in the cache")
	ErrCondition   = errors.New("the key is not as If-Match or If-None-Match demands")
	ErrSuperseded  = errors.New("a write, a delete or a purge came in between")
	ErrLeased      = errors.New("the key is not in the cache, and another caller holds its lease")
	ErrLeaseEnded  = errors.New("the lease has ended: it was used, ran out, or was overtaken by a write, a delete or a purge")
	ErrNotInteger  = errors.New("the key's value is not a decimal integer of 64 bits")
	ErrOverflow    = errors.New("the count would overflow 64 bits")
	ErrFull        = errors.New("the cache is full")
	ErrFrozen      = errors.New("the cache is shutting down")
	ErrCursor      = errors.New("the cursor is not from this run of the cache")
	ErrUnreachable = errors.New("the fleet's Valkey is out of reach or refused the request")
	ErrRemote      = errors.New("only the fleet's Valkey can answer")
	ErrOversized   = errors.New("the fleet's value is over this instance's NEXCACHED_MAX_VALUE")
)
