// Package view lends bytes as a string without copying them. It is what lets a
// hit allocate nothing (see BenchmarkHit in internal/api).
package view

import "unsafe"

// String returns b as a string that is valid only while b is unchanged.
// Whoever keeps it longer must strings.Clone it.
func String(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// Bytes returns s as bytes that must not be changed.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
