package secret

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for content, want := range map[string]string{
		"hé":                                "hé",
		"\n hé \r\n":                        "hé",
		"\ufeffhé\r\n":                      "hé",
		"\xff\xfeh\x00\xe9\x00\r\x00\n\x00": "hé",
		"\xfe\xff\x00h\x00\xe9":             "hé",
		"h\x00\xe9\x00":                     "with a byte order mark",
		"\xff\xfe":                          "not empty",
		"":                                  "not empty",
		"hé\nhé":                            "one line",
		strings.Repeat("x", maxFile+1):      "over 1 MiB",
	} {
		s := &Setting{Name: "TOKEN", File: write(t, filepath.Join(t.TempDir(), "file"), content)}
		v, err := Watch(new(Watcher), s.Line, s)
		if err == nil && *v.Load() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q is %.20q, %v; want %q", content, s.Text, err, want)
		}
	}
}

// polled follows two files, whose lines it joins.
type polled struct {
	*Value[string]
	Watcher
	a, b Setting
	log  bytes.Buffer
}

func follow(t *testing.T, a, b string) *polled {
	p := &polled{a: Setting{Name: "A", File: a}, b: Setting{Name: "B", File: b}}
	var err error
	p.Value, err = Watch(&p.Watcher, func() (string, error) {
		first, err := p.a.Line()
		if err != nil {
			return "", err
		}
		second, err := p.b.Line()
		return first + second, err
	}, &p.a, &p.b)
	check(t, err)
	return p
}

func (p *polled) want(t *testing.T, polls int, value string) {
	t.Helper()
	for range polls {
		for _, f := range p.files {
			f.poll(zerolog.New(&p.log))
		}
	}
	if got := *p.Load(); got != value {
		t.Fatalf("got %q, want %q", got, value)
	}
}

func TestBadFileIsLoggedOnceAndKeepsNoOtherBack(t *testing.T) {
	for cause, spoil := range map[string]func(path string){
		"not empty":    func(path string) { write(t, path, "") },
		"one line":     func(path string) { write(t, path, "x\ny") },
		"no such file": func(string) {},
		"regular file": func(path string) { check(t, syscall.Mkfifo(path, 0o600)) },
	} {
		dir := t.TempDir()
		a, b := write(t, dir+"/a", "a1"), write(t, dir+"/b", "b1")
		p := follow(t, a, b)
		check(t, os.Remove(a))
		spoil(a)
		write(t, b, "b2")
		p.want(t, 5, "a1b2")
		if log := p.log.String(); strings.Count(log, cause) != 1 || strings.Contains(log, dir) {
			t.Errorf("want %q once, and no path, in %s", cause, log)
		}
		check(t, os.Rename(write(t, dir+"/new", "a2"), a))
		p.want(t, 2, "a2b2")
	}
}

func TestHalfWrittenFileNeverTakesEffect(t *testing.T) {
	path := write(t, t.TempDir()+"/a", "old")
	p := follow(t, path, "")
	write(t, path, "n")
	p.want(t, 1, "old")
	write(t, path, "new")
	p.want(t, 1, "old")
	p.want(t, 1, "new")
}

func TestPipeIsReadOnce(t *testing.T) {
	path := t.TempDir() + "/pipe"
	check(t, syscall.Mkfifo(path, 0o600))
	go func() { _ = os.WriteFile(path, []byte("piped"), 0) }()
	p := follow(t, path, "")
	p.want(t, 3, "piped")
	if p.log.Len() > 0 {
		t.Error(&p.log)
	}
}

func TestChangeTakesTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := write(t, t.TempDir()+"/a", "old")
		p := follow(t, path, "")
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go p.Run(ctx, zerolog.Nop())
		write(t, path, "new")
		time.Sleep(2 * time.Second)
		synctest.Wait()
		p.want(t, 0, "new")
	})
}
