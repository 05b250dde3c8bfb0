// Package secret reads the settings that are secret, and follows the files that hold them.
//
// A change to a file takes effect within two seconds, however it was made. A file that has
// become bad changes nothing. No error quotes a secret, or its file's path, which may be
// the secret, set in the wrong variable.
package secret

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFile = 1 << 20

// Setting is a variable whose text may come from a file, which the variable Name_FILE names.
type Setting struct{ Name, Text, File string }

// Given reports whether either variable is set.
func (s *Setting) Given() bool { return s.Text != "" || s.File != "" }

// Source returns the name of the variable that is in use.
func (s *Setting) Source() string {
	if s.File != "" {
		return s.Name + "_FILE"
	}
	return s.Name
}

// Read sets Text from the file, if there is one. It is called once.
func (s *Setting) Read() (err error) {
	switch {
	case s.File == "":
	case s.Text != "":
		err = fmt.Errorf("%s and %[1]s_FILE are both set; keep one", s.Name)
	default:
		s.Text, err = s.readFile()
	}
	return err
}

// Line returns Text, for a secret that must be one line. It is empty only if none is given.
func (s *Setting) Line() (string, error) {
	line := strings.TrimSpace(s.Text)
	if s.Given() && (line == "" || strings.ContainsAny(line, "\r\n")) {
		return "", fmt.Errorf("%s: the secret must be one line of text, and not empty", s.Source())
	}
	return line, nil
}

// readFile returns the file's text, decoded as its byte order mark says.
func (s *Setting) readFile() (string, error) {
	file, err := os.Open(s.File)
	if err != nil {
		return "", s.unreadable(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err != nil {
		return "", s.unreadable(err)
	}
	if len(content) > maxFile {
		return "", fmt.Errorf("%s: the file is over 1 MiB; name one that holds only the secret", s.Source())
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(content))
	if err != nil || strings.Contains(text, "\x00") {
		return "", fmt.Errorf("%s: the file is not text; save it as UTF-8, or as UTF-16 with a byte order mark", s.Source())
	}
	return text, nil
}

// unreadable drops the path from an error of package os.
func (s *Setting) unreadable(err error) error {
	return fmt.Errorf("%s: %w; name a readable file", s.Source(), errors.Unwrap(err))
}
