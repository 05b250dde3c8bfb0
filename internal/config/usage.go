package config

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
)

// settings yields each setting's name and tags. envconfig's own listing is not
// used, because its templates keep the linker from dropping unused methods, and
// the executable's pages count against the memory bound.
func settings(yield func(name string, tag reflect.StructTag) bool) {
	for field := range reflect.TypeFor[Config]().Fields() {
		if name := field.Tag.Get("envconfig"); name != "" && !yield(name, field.Tag) {
			return
		}
	}
}

// Usage lists every setting with its default.
func Usage() string {
	var text strings.Builder
	for name, tag := range settings {
		fmt.Fprintf(&text, "  %s (default: %s)\n      %s\n", name, cmp.Or(tag.Get("default"), tag.Get("unset"), "none"), tag.Get("desc"))
	}
	return text.String()
}

// serviceLink matches what Kubernetes injects for a Service whose name starts with ours.
var serviceLink = regexp.MustCompile(`^\w*_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT=\w+://|PORT_\d+_(TCP|UDP|SCTP)\w*=)`)

// Unknown returns the NEXCACHED_ variables that are no setting.
func Unknown() []string {
	known := map[string]bool{}
	for name := range settings {
		known[name] = true
	}
	var unknown []string
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, prefix) && !known[name] && !serviceLink.MatchString(variable) {
			unknown = append(unknown, name)
		}
	}
	return unknown
}
