package secret

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

const pollInterval = time.Second

// Value is what has been built from secrets that may change.
type Value[T any] struct{ current atomic.Pointer[T] }

// Fixed returns a Value that never changes.
func Fixed[T any](value T) *Value[T] {
	v := new(Value[T])
	v.current.Store(&value)
	return v
}

// Load returns the value that is in force, which the caller must not change.
func (v *Value[T]) Load() *T { return v.current.Load() }

// Watcher follows files. The zero value is ready for Watch.
type Watcher struct{ files []*file }

// Watch reads the settings, and returns what build makes of their Text. While w runs, it
// calls build again whenever one of their files has changed.
func Watch[T any](w *Watcher, build func() (T, error), settings ...*Setting) (*Value[T], error) {
	v := new(Value[T])
	rebuild := func() error {
		value, err := build()
		if err == nil {
			v.current.Store(&value)
		}
		return err
	}
	for _, setting := range settings {
		if err := setting.Read(); err != nil {
			return nil, err
		}
		if setting.checkRegular() == nil {
			w.files = append(w.files, &file{setting: setting, rebuild: rebuild, seen: setting.Text})
		}
	}
	return v, rebuild()
}

// Run follows the files until ctx ends. It compares their text, and not their times,
// which a swapped link or a quick second write may leave as they were.
func (w *Watcher) Run(ctx context.Context, log zerolog.Logger) {
	for tick := time.Tick(pollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			for _, f := range w.files {
				f.poll(log)
			}
		}
	}
}

// A file is a setting that is being followed. The setting's Text is the one in force.
type file struct {
	setting *Setting
	rebuild func() error
	seen    string // the text at the last poll
	fault   string // the error at the last poll, so that it is logged once
}

func (f *file) poll(log zerolog.Logger) {
	changed, err := f.update()
	if changed {
		log.Info().Str("setting", f.setting.Source()).Msg("a secret has changed")
	}
	if err == nil {
		f.fault = ""
	} else if err.Error() != f.fault {
		f.fault = err.Error()
		log.Error().Err(err).Str("setting", f.setting.Source()).Msg("a secret's file is bad, so the last good one stays in force")
	}
}

// update puts a new text in force once two polls have seen it. A file that is written in
// place is first empty and then partly there, and the start of a token must not pass for it.
func (f *file) update() (changed bool, err error) {
	if err := f.setting.checkRegular(); err != nil {
		return false, err
	}
	text, err := f.setting.readFile()
	if err != nil {
		return false, err
	}
	settled := text == f.seen
	f.seen = text
	if !settled || text == f.setting.Text {
		return false, nil
	}
	good := f.setting.Text
	f.setting.Text = text
	if err := f.rebuild(); err != nil {
		f.setting.Text = good
		return false, err
	}
	return true, nil
}

// checkRegular keeps a poll from reading a pipe, which has its text only once and may block.
func (s *Setting) checkRegular() error {
	info, err := os.Stat(s.File)
	if err != nil {
		return s.unreadable(err)
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s: it is no longer a regular file", s.Source())
	}
	return nil
}
