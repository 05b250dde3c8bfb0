package access

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nexcached/nexcached/internal/secret"
)

// Parse returns the tokens of two settings: one secret that grants everything, and a JSON
// array of further tokens. With neither, the set is nil.
func Parse(single, list *secret.Setting) (Tokens, error) {
	if !single.Given() && !list.Given() {
		return nil, nil
	}
	tokens := Tokens{}
	if single.Given() {
		line, err := single.Line()
		if err != nil {
			return nil, err
		}
		tokens.add(&Token{Name: single.Source(), Right: Admin, secret: line})
	}
	if list.Given() {
		if err := tokens.addList(list.Text); err != nil {
			return nil, fmt.Errorf("%s: %w", list.Source(), err)
		}
	}
	return tokens, nil
}

// A listed is one element of the array.
type listed struct {
	Name   string `json:"name"`
	Secret string `json:"token"`
	Prefix string `json:"prefix"`
	Access string `json:"access"`
}

const listForm = `use a JSON array such as [{"name":"shop","token":"…","prefix":"shop/","access":"write"}]`

func (ts Tokens) addList(text string) error {
	var list []listed
	// A misspelt "prefix" must not pass for none, which grants every key.
	if err := json.Unmarshal([]byte(text), &list, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("%s; %s", describe(err, text), listForm)
	}
	if list == nil { // null, as a template writes for a value that is missing
		return errors.New(listForm)
	}
	for i, element := range list {
		token, err := element.token()
		if err != nil {
			return fmt.Errorf("token %d: %w", i+1, err)
		}
		if !ts.add(token) {
			return fmt.Errorf("token %d: %q has the same secret; give each its own", i+1, ts.Find(token.secret).Name)
		}
	}
	return nil
}

func (l listed) token() (*Token, error) {
	t := &Token{Name: l.Name, Prefix: l.Prefix, secret: strings.TrimSpace(l.Secret)}
	right := slices.Index(rightNames, l.Access)
	switch {
	case t.Name == "":
		return nil, errors.New(`give it a "name", for refusals to call it by`)
	case t.secret == "" || strings.ContainsFunc(t.secret, unicode.IsControl):
		return nil, errors.New(`"token" must be one line of text, and not empty`)
	case right < int(Read):
		return nil, errors.New(`"access" must be read, write or admin`)
	case right == int(Admin) && t.Prefix != "":
		return nil, errors.New(`admin access covers every key; leave "prefix" out, or give it write access`)
	}
	t.Right = Right(right)
	return t, nil
}

// describe words an error of the JSON library anew, since that quotes the text.
func describe(err error, text string) string {
	fault, offset := "is not valid JSON", int64(len(text))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset = syntax.ByteOffset
	} else if meaning, ok := errors.AsType[*json.SemanticError](err); ok {
		fault, offset = "has a value of the wrong type", meaning.ByteOffset
	}
	switch {
	case errors.Is(err, json.ErrUnknownName):
		fault = "has a field other than name, token, prefix and access"
	case errors.Is(err, jsontext.ErrDuplicateName):
		fault = "repeats a field"
	}
	return fmt.Sprintf("line %d %s", strings.Count(text[:offset], "\n")+1, fault)
}
