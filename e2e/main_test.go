// Package e2e tests the built binary from outside, as its users see it.
package e2e

import (
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
