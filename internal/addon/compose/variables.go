package compose

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"
)

// A scope is what a file's relative paths and variables refer to. Variables come from env files
// alone, and never from the environment of the process.
type scope struct {
	dir       string
	variables map[string]string
}

func (s scope) path(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.dir, path)
}

// substitute fails where Docker would only warn and leave a blank. A blank password or path does
// harm, and a project's files may arrive before its .env does.
func (r *reader) substitute(at Position, text string, variables map[string]string) (string, error) {
	if !strings.Contains(text, "$") || !r.spend(at, templateWork(text)) {
		return text, nil
	}
	unset := ""
	result, err := template.Substitute(text, func(name string) (string, bool) {
		value, found := variables[name]
		if !r.spend(at, len(value)+len(text)) {
			return "", true
		}
		if !found && usesWithoutDefault(text, name) {
			// Calling it found also keeps compose-go from logging.
			unset, found = name, true
		}
		return value, found
	})
	if missing, ok := errors.AsType[*template.MissingRequiredError](err); ok {
		return "", fmt.Errorf("the variable %s is required: set it in .env", missing.Variable)
	}
	switch {
	case err != nil:
		return "", errors.New("a ${ is not closed or names no variable: write $$ for a $ that is text")
	case unset != "" && isPlainlyAVariable(text, unset):
		return "", fmt.Errorf("the variable %[1]s is not set: set it in .env, or write ${%[1]s:-} for a blank", unset)
	case unset != "":
		// What follows the $ may be the rest of a password.
		return "", errors.New("a $ names a variable that is not set: set it in .env, or write $$ for a $ that is text")
	}
	return result, nil
}

func isPlainlyAVariable(text, name string) bool {
	return strings.Contains(text, "${"+name+"}") || name == strings.ToUpper(name) && strings.Contains("="+text, "=$"+name)
}

// templateWork allows for compose-go reading the rest of a line again after each variable.
func templateWork(text string) (work int) {
	for line := range strings.Lines(text) {
		work += len(line) * strings.Count(line, "${")
	}
	return work
}

func usesWithoutDefault(text, name string) bool {
	name = regexp.QuoteMeta(name)
	return regexp.MustCompile(`\$(` + name + `\b|\{` + name + `\})`).MatchString(strings.ReplaceAll(text, "$$", ""))
}

// readEnv adds the variables of an env file to into. Its values may use those of outer and of into.
func (r *reader) readEnv(at Position, path string, into, outer map[string]string) error {
	content, err := r.text(at, path)
	if err != nil {
		return err
	}
	text, file, unset := string(content)+"\n", Position{File: path}, ""
	if !r.spend(file, templateWork(text)) {
		return nil
	}
	uncommented := regexp.MustCompile(`(?m)^[ \t]*#.*`).ReplaceAllString(text, "")
	err = dotenv.ParseWithFormat(strings.NewReader(text), "", into, func(name string) (string, bool) {
		value, found := outer[name]
		if !found {
			value, found = into[name]
		}
		if !r.spend(file, len(value)) {
			return "", true
		}
		if !found && (!r.spend(file, len(text)) || usesWithoutDefault(uncommented, name)) {
			unset, found = name, true
		}
		return value, found
	}, dotenv.DotEnv)
	// The library's errors quote the file.
	if missing, ok := errors.AsType[*template.MissingRequiredError](err); ok {
		unset, err = missing.Variable, nil
	}
	if err != nil {
		r.faults.add(Position{path, lineOfEnvError(text, err)}, "the line is not NAME=value, or has a quote or a ${ "+
			"that is not closed")
	} else if unset != "" {
		r.faults.add(Position{path, lineUsing(content, unset)}, "a $ names a variable that is not set: set it above, "+
			"or put single quotes around a value whose $ is text")
	}
	return nil
}

// lineOfEnvError reads the library's wording, since its syntax errors have no type.
func lineOfEnvError(text string, err error) int {
	if invalid, ok := errors.AsType[*template.InvalidTemplateError](err); ok {
		before, _, found := strings.Cut(text, invalid.Template)
		if found {
			return 1 + strings.Count(before, "\n")
		}
	}
	match := regexp.MustCompile(`line (\d+): (?:unterminated quoted value (.*))?`).FindStringSubmatch(err.Error())
	if match == nil {
		return 0
	}
	if opening := strings.LastIndex(text, match[2]+"\n"); match[2] != "" && opening >= 0 {
		// The library names the end of the file.
		return 1 + strings.Count(text[:opening], "\n")
	}
	line, _ := strconv.Atoi(match[1])
	return line
}

func lineUsing(text []byte, name string) int {
	use := regexp.MustCompile(`(?m)^[^#\n]*\$\{?` + regexp.QuoteMeta(name) + `\b`).FindIndex(text)
	if use == nil {
		return 0
	}
	return 1 + bytes.Count(text[:use[0]], []byte("\n"))
}

// newScope reads the given env files, or else the directory's .env. The outer variables win.
func (r *reader) newScope(at Position, dir string, envFiles []string, outer map[string]string) scope {
	variables, optional := map[string]string{}, len(envFiles) == 0
	if optional {
		envFiles = []string{filepath.Join(dir, ".env")}
	}
	for _, path := range envFiles {
		r.define(path)
		err := r.readEnv(at, path, variables, outer)
		if err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
			r.stop(at, "cannot read %s: %v", path, err)
		}
	}
	maps.Copy(variables, outer)
	return scope{dir, variables}
}
