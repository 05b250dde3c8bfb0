package sdks

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

// mockOpenAI embeds a text as its length, and streams a chat's words back, each when the one before has been heard.
func mockOpenAI(t *testing.T) *harness.Loader {
	heard := make(chan struct{})
	return harness.NewLoader(t, func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Input    string
			Messages []struct{ Content string }
		}
		_ = json.NewDecoder(r.Body).Decode(&request) // /heard has no body
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Header.Get("Authorization") != "Bearer good":
			harness.Respond(401, `{"error":{"message":"wrong key"}}`)(w, r)
		case r.URL.Path == "/v1/embeddings":
			vector, _ := binary.Append(nil, binary.LittleEndian, []float32{float32(len(request.Input)), 0.5})
			fmt.Fprintf(w, `{"data":[{"index":0,"embedding":%q}]}`, base64.StdEncoding.EncodeToString(vector))
		case r.URL.Path == "/v1/chat/completions":
			w.Header().Set("Content-Type", "text/event-stream")
			for word := range strings.FieldsSeq(request.Messages[0].Content) {
				fmt.Fprintf(w, "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":%q}}]}\n\n", word)
				w.(http.Flusher).Flush()
				select {
				case <-heard:
				case <-t.Context().Done():
				}
			}
			fmt.Fprint(w, "data: [DONE]\n\n")
		case r.URL.Path == "/v1/heard":
			select {
			case heard <- struct{}{}:
			case <-t.Context().Done():
			}
			w.WriteHeader(http.StatusNoContent)
		}
	})
}

func TestOpenAI(t *testing.T) {
	t.Parallel()
	runScript(t, "openai.js", mockOpenAI(t).URL+"/v1")

	for _, cached := range []string{"v1/embeddings", "v1/embeddings,v1/chat"} {
		t.Run(cached, func(t *testing.T) {
			origin := mockOpenAI(t)
			in := harness.Start(t, env{"LOADER_URL": origin.URL + "/{+key}", "LOADER_CACHE_POST": cached, "LOADER_WRITES": "true", "LOADER_FORCE_TTL": "true"})
			runScript(t, "openai.js", in.URL+"/through/v1")
			const texts, wrongKeys, chats, words = 2, 1, 2, 3
			origin.WantCalls(texts + wrongKeys + chats*(1+words))
		})
	}
}
