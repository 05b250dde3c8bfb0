package api

import (
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const jsonType = "application/json"

// A value is a body in memory that is closed once it is sent.
type value = interface {
	Parts(yield func([]byte) bool)
	Close() error
}

// A reply is a ResponseWriter that can send without copying or allocating.
// Package server's is one, and plainReply makes one of any other.
type reply interface {
	http.ResponseWriter
	// AddHeader copies value, which may be borrowed.
	AddHeader(name, value string)
	Send(size int, body value)
	// Stream calls write exactly once, perhaps after the handler has returned.
	Stream(write func(io.Writer) error)
}

func asReply(w http.ResponseWriter) reply {
	if rep, ok := w.(reply); ok {
		return rep
	}
	return plainReply{w}
}

type plainReply struct{ http.ResponseWriter }

func (w plainReply) AddHeader(name, value string) { w.Header().Add(name, strings.Clone(value)) }

func (w plainReply) Send(size int, body value) {
	w.Header().Set("Content-Length", strconv.Itoa(size))
	for part := range body.Parts {
		_, _ = w.Write(part) // a client that has gone needs no reply
	}
	_ = body.Close()
}

func (w plainReply) Stream(write func(io.Writer) error) {
	if write(w) != nil {
		panic(http.ErrAbortHandler)
	}
}

func sendText(w reply, contentType, text string) error {
	w.AddHeader("Content-Type", contentType)
	_, _ = io.WriteString(w, text) // a client that has gone needs no reply
	return nil
}

func sendJSON[T any](w reply, body T) error {
	text, err := json.Marshal(body, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return sendText(w, jsonType, string(text)+"\n")
}
