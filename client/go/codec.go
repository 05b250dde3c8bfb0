package nexcached

import (
	"encoding/json"
	"fmt"
)

func encode[T any](value T) (body []byte, contentType string, err error) {
	if raw, ok := any(&value).(*[]byte); ok {
		return *raw, "application/octet-stream", nil
	}
	body, err = json.Marshal(value)
	if err != nil {
		return nil, "", fmt.Errorf("nexcached: encoding a value: %w", err)
	}
	return body, "application/json", nil
}

func decode[T any](body []byte) (T, error) {
	if raw, ok := any(&body).(*T); ok {
		return *raw, nil
	}
	var value T
	err := json.Unmarshal(body, &value)
	if err != nil {
		return value, fmt.Errorf("nexcached: decoding a value: %w", err)
	}
	return value, nil
}
