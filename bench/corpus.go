package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/zstd"
)

// A corpus is real JSON documents.
type corpus []string

// copyFormat wraps each copy of a document with an id of its own, so that no two values are alike.
const copyFormat = `{"id":"%08x","data":%s}`

var copyOverhead = len(fmt.Sprintf(copyFormat, 0, ""))

// item is the corpus as a [series], which repeats the documents.
func (c corpus) item(number int) item {
	document := c[number%len(c)]
	id := uint32(number) * 2_654_435_761 // An odd factor scatters the numbers and keeps them distinct.
	content := func(item) string { return fmt.Sprintf(copyFormat, id, document) }
	return item{size: len(document) + copyOverhead, number: number, content: content}
}

func (c corpus) totalSize() (size int) {
	for _, document := range c {
		size += len(document)
	}
	return size
}

func (c corpus) meanSize() int { return c.totalSize()/len(c) + copyOverhead }

func (c corpus) shuffled() corpus {
	rand.New(rand.NewPCG(5, 5)).Shuffle(len(c), func(i, j int) { c[i], c[j] = c[j], c[i] })
	return c
}

// mix returns all kinds together, each repeated until it has about as many bytes as the largest.
func mix(kinds []corpus) (all corpus) {
	share := slices.Max(each(kinds, corpus.totalSize))
	for _, kind := range kinds {
		for n, size := 0, 0; size < share; n++ {
			all = append(all, kind[n%len(kind)])
			size += len(kind[n%len(kind)])
		}
	}
	return all.shuffled()
}

// distinct returns each document once, shortest first. It leaves out arrays, which may be pages of the others.
func distinct(kinds []corpus) corpus {
	all := slices.DeleteFunc(slices.Concat(kinds...), func(document string) bool { return document[0] == '[' })
	slices.SortFunc(all, func(x, y string) int { return cmp.Or(len(x)-len(y), strings.Compare(x, y)) })
	return slices.Compact(all)
}

// shortest returns the shortest documents, as many as bring their mean size up to the one given.
func shortest(kinds []corpus, meanSize int) corpus {
	all, count := distinct(kinds), 1
	for count < len(all) && all[:count].meanSize() < meanSize {
		count++
	}
	return all[:count].shuffled()
}

// readKinds returns the kinds of document in a folder, or else those of the Go toolchain, shortest first.
func readKinds(ctx context.Context, folder string) (kinds []corpus, err error) {
	if folder == "" {
		kinds, err = toolchainKinds(ctx)
	} else {
		kinds, err = folderKinds(folder)
	}
	slices.SortFunc(kinds, func(x, y corpus) int { return x.meanSize() - y.meanSize() })
	return kinds, err
}

func folderKinds(folder string) ([]corpus, error) {
	files, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var kinds []corpus
	for _, file := range files {
		if !strings.HasSuffix(strings.TrimSuffix(file.Name(), ".gz"), ".jsonl") {
			continue
		}
		documents, err := readLines(filepath.Join(folder, file.Name()))
		if err != nil {
			return nil, err
		}
		kinds = append(kinds, documents)
	}
	if len(kinds) == 0 {
		return nil, fmt.Errorf("%s has no .jsonl or .jsonl.gz file", folder)
	}
	return kinds, nil
}

// toolchainKinds cuts documents out of the real API replies that Go tests its JSON package with.
func toolchainKinds(ctx context.Context) ([]corpus, error) {
	root, err := output(ctx, "go", "env", "GOROOT")
	if err != nil {
		return nil, err
	}
	var replies struct {
		Events       map[string]jsontext.Value `json:"events"`
		Performances []jsontext.Value          `json:"performances"`
		Records      []jsontext.Value          `json:"entry"`
		Tweets       []jsontext.Value          `json:"statuses"`
	}
	for _, name := range []string{"citm_catalog", "synthea_fhir", "twitter_status"} {
		reply, err := readFile(filepath.Join(strings.TrimSpace(root), "src/encoding/json/internal/jsontest/testdata", name+".json.zst"))
		if err != nil {
			return nil, err
		}
		if err := (*jsontext.Value)(&reply).Compact(); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(reply, &replies); err != nil {
			return nil, err
		}
	}
	tweets := each(replies.Tweets, jsontext.Value.String)
	pages := each(slices.Collect(slices.Chunk(tweets, 4)), func(page []string) string { return "[" + strings.Join(page, ",") + "]" })
	events := each(slices.Collect(maps.Values(replies.Events)), jsontext.Value.String)
	slices.Sort(events)
	return []corpus{events, each(replies.Performances, jsontext.Value.String), each(replies.Records, jsontext.Value.String), tweets, pages}, nil
}

// readLines returns the lines of a file that aren't blank. There is at least one.
func readLines(path string) ([]string, error) {
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	lines := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	return lines, nil
}

// readFile expands a file whose name ends in .gz or .zst.
func readFile(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	switch filepath.Ext(path) {
	case ".gz":
		reader, err := gzip.NewReader(bytes.NewReader(content))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return io.ReadAll(reader)
	case ".zst":
		return zstd.DecodeTo(nil, content)
	}
	return content, nil
}
