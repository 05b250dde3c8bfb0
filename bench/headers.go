package main

import (
	"encoding/base64"
	"fmt"
)

// apiHeaders are those of a page from a typical API.
var apiHeaders = []header{
	{"Link", `<https://api.example.com/items?page=3>; rel="next", <https://api.example.com/items?page=50>; rel="last"`},
	{"X-Total-Count", "1248"},
	{"X-Page", "2"},
	{"X-Per-Page", "25"},
	{"Content-Language", "en"},
	{"X-Api-Version", "2024-06-01"},
	{"X-Request-Id", "7b0c5a1e-3f52-4c1d-9a84-52d1e6f0b7c3"},
	{"X-Ratelimit-Limit", "5000"},
	{"X-Ratelimit-Remaining", "4987"},
	{"X-Runtime", "0.012"},
}

// validatorHeaders are the least that a JSON API sends beside Cache-Control. The ETag has the form of Express's.
func validatorHeaders(number int) []header {
	digest := base64.RawStdEncoding.EncodeToString([]byte(randomBytes(20)(number).value()))
	return []header{{"Content-Type", "application/json"}, {"Etag", `W/"1b8-` + digest + `"`}}
}

// helmetHeaders adds the twelve defaults of Express's helmet, and two headers that differ in each reply.
func helmetHeaders(number int) []header {
	id := hexDigits(32)(million + number).value()
	return append(validatorHeaders(number), []header{
		{"Content-Security-Policy", "default-src 'self';base-uri 'self';font-src 'self' https: data:;form-action 'self';" +
			"frame-ancestors 'self';img-src 'self' data:;object-src 'none';script-src 'self';script-src-attr 'none';" +
			"style-src 'self' https: 'unsafe-inline';upgrade-insecure-requests"},
		{"Cross-Origin-Opener-Policy", "same-origin"},
		{"Cross-Origin-Resource-Policy", "same-origin"},
		{"Origin-Agent-Cluster", "?1"},
		{"Referrer-Policy", "no-referrer"},
		{"Strict-Transport-Security", "max-age=31536000; includeSubDomains"},
		{"X-Content-Type-Options", "nosniff"},
		{"X-Dns-Prefetch-Control", "off"},
		{"X-Download-Options", "noopen"},
		{"X-Frame-Options", "SAMEORIGIN"},
		{"X-Permitted-Cross-Domain-Policies", "none"},
		{"X-Xss-Protection", "0"},
		{"X-Request-Id", id[:8] + "-" + id[8:12] + "-" + id[12:16] + "-" + id[16:20] + "-" + id[20:]},
		{"X-Response-Time", fmt.Sprintf("%.3fms", float64(number*7919%50_000)/1000)},
	}...)
}
