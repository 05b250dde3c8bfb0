// Package nexcached holds the API's specification. The program is cmd/nexcached.
package nexcached

import _ "embed"

// OpenAPI is the text of openapi.yaml.
//
//go:embed openapi.yaml
var OpenAPI string
