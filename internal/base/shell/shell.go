// Package shell writes and reads words as a POSIX shell would, expanding nothing.
package shell

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
)

var plainWord = regexp.MustCompile(`^[\w@+=:,./-]+$`)

// Quote makes text one word.
func Quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Split cuts text at white space outside quotes. Only quotes and backslashes are special.
func Split(text string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote rune
	inWord, escaped := false, false
	for _, char := range text {
		switch {
		case escaped:
			if quote == '"' && !strings.ContainsRune("\"\\$`", char) {
				word.WriteByte('\\')
			}
			escaped = false
			if char != '\n' {
				word.WriteRune(char)
				inWord = true
			}
		case char == '\\' && quote != '\'':
			escaped = true
		case quote != 0 && char == quote:
			quote = 0
		case quote == 0 && (char == '"' || char == '\''):
			quote, inWord = char, true
		case quote != 0 || !unicode.IsSpace(char):
			word.WriteRune(char)
			inWord = true
		case inWord:
			words, inWord = append(words, word.String()), false
			word.Reset()
		}
	}
	if quote != 0 || escaped {
		return nil, errors.New("a quote is not closed")
	}
	if inWord {
		words = append(words, word.String())
	}
	return words, nil
}
