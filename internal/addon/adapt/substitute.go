package adapt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"knarr/internal/addon/live"
	"knarr/internal/addon/podsettings"
)

const (
	// opening starts a reference. No shell accepts it, so a script's ${HOME} needs no escape.
	opening = "${knarr."
	// maxInsertedBytes bounds what variables add to one file.
	maxInsertedBytes = 16 << 20
	maxNamedMissing  = 10
)

// referencePattern also matches an opening that is escaped or leads nowhere.
var referencePattern = regexp.MustCompile(`\$\$\{knarr\.|\$\{knarr\.(?:([-.\w]+)(?:\|(number|boolean))?(:-[^}]*)?\})?`)

// substitution puts variables into the objects of one file.
type substitution struct {
	lookUp func(name string) (value, error)
	// documents are the paths at which each object holds YAML as text.
	documents map[*draft][]string
	inserted  int
	// missing names the variables without a value, of which the first is in firstMissing.
	missing      []string
	firstMissing *draft

	// draft is the object being worked on.
	*draft
}

func substitute(ctx context.Context, values *variables, drafts []*draft) error {
	s := substitution{documents: valuesDocuments(drafts)}
	s.lookUp = func(name string) (value, error) { return values.get(ctx, name) }
	for _, d := range drafts {
		if !d.hasVariables() {
			continue
		}
		s.draft = d
		if err := s.inMap(d.fields, nil); err != nil {
			if known, ok := errors.AsType[*Error](err); ok && known.Position.File == "" {
				known.Position = d.Position
			}
			return err
		}
		d.readMetadata()
		if d.Name == "" && len(s.missing) == 0 {
			return failf(d.Position, "%s: its name is empty once its variables are filled in", d.Kind.Kind)
		}
	}
	switch names := s.missing; {
	case len(names) == 1:
		return waitf(s.firstMissing.Position, "the variable %s has no value: set it in an AddonConfig, "+
			"or give it a default with ${knarr.%[1]s:-VALUE}", names[0])
	case len(names) > maxNamedMissing:
		s.missing = append(names[:maxNamedMissing], fmt.Sprintf("and %d more", len(names)-maxNamedMissing))
	case len(names) == 0:
		return nil
	}
	return waitf(s.firstMissing.Position, "the variables %s have no value: set them in an AddonConfig",
		strings.Join(s.missing, ", "))
}

// A fieldPath has the keys that lead to a value, and "" for each step into a list.
type fieldPath []string

func (p fieldPath) String() string {
	return strings.TrimSuffix(strings.ReplaceAll(strings.Join(p, ".")+".", "..", "[]."), ".")
}

func (s *substitution) refuse(path fieldPath, format string, args ...any) error {
	return s.failf("%s: %s", path, fmt.Sprintf(format, args...))
}

func (s *substitution) inMap(fields map[string]any, path fieldPath) error {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		below := append(slices.Clip(path), key)
		if strings.Contains(key, opening) {
			return s.refuse(below, "a variable can be in a value, but not in a key")
		}
		if err := s.inValue(fields[key], below, func(replacement any) { fields[key] = replacement }); err != nil {
			return err
		}
	}
	return nil
}

func (s *substitution) inValue(value any, path fieldPath, set func(any)) error {
	switch value := value.(type) {
	case map[string]any:
		return s.inMap(value, path)
	case []any:
		for i, item := range value {
			setItem := func(replacement any) { value[i] = replacement }
			if err := s.inValue(item, append(slices.Clip(path), ""), setItem); err != nil {
				return err
			}
		}
	case string:
		switch {
		case !strings.Contains(value, opening):
		case slices.Contains(s.documents[s.draft], strings.Join(path, "/")):
			return s.inDocument(value, path, set)
		default:
			return s.inText(value, path, set)
		}
	}
	return nil
}

// inDocument parses a chart's values first, so that a variable cannot add YAML there either.
func (s *substitution) inDocument(text string, path fieldPath, set func(any)) error {
	values, err := parseValues(text)
	if err != nil {
		return s.refuse(path, "%v: inside [ ] or { }, put quotes around a variable", err)
	}
	concealed := len(s.conceal)
	for i, document := range values {
		if err := s.inMap(document, path); err != nil {
			return err
		}
		encoded, err := yaml.Marshal(document)
		if err != nil {
			return s.refuse(path, "its values cannot be written as YAML")
		}
		if i == 0 {
			text = string(encoded)
		} else {
			text += "---\n" + string(encoded)
		}
	}
	set(text)
	if len(s.conceal) > concealed {
		s.conceal = append(s.conceal[:concealed], func() { set(live.Hidden) })
	}
	return nil
}

func (s *substitution) inText(text string, path fieldPath, set func(any)) error {
	field := fieldAt(s.Kind, path)
	var result strings.Builder
	done, isSecret := 0, false
	for _, match := range referencePattern.FindAllStringIndex(text, -1) {
		written := text[match[0]:match[1]]
		result.WriteString(text[done:match[0]])
		done = match[1]
		if written == "$"+opening {
			result.WriteString(opening)
			continue
		}
		ref, found, err := s.resolve(written, path)
		if err != nil {
			return err
		}
		if !found.found {
			continue
		}
		if written == text && (ref.as != "" || field.takes(found.text) != "") {
			return s.setTyped(ref, field, found, path, set)
		}
		if ref.as != "" {
			return s.refuse(path, "|%s is for a variable that is the whole value: remove it", ref.as)
		}
		if field.isExpanded {
			found.text = podsettings.Literal(found.text)
		}
		result.WriteString(found.text)
		isSecret = isSecret || found.isSecret
	}
	set(result.String() + text[done:])
	if isSecret {
		s.conceal = append(s.conceal, func() { set(live.Hidden) })
	}
	return nil
}

// reference is one use of a variable.
type reference struct {
	name string
	// as is asNumber, asBoolean or empty.
	as string
}

// resolve returns a variable's value or default, if it may stand at path.
func (s *substitution) resolve(written string, path fieldPath) (reference, value, error) {
	parts := referencePattern.FindStringSubmatch(written)
	ref := reference{name: parts[1], as: parts[2]}
	switch {
	case ref.name == "":
		return ref, value{}, s.refuse(path, "write a variable as ${knarr.NAME}, ${knarr.NAME:-DEFAULT}, "+
			"${knarr.NAME|number} or ${knarr.NAME|boolean}, and the text itself as $${knarr.")
	case len(path) == 1 && (path[0] == "kind" || path[0] == "apiVersion"):
		return ref, value{}, s.refuse(path, "this field cannot have a variable")
	case s.is("Secret") && path[0] == "data":
		return ref, value{}, s.refuse(path, "this field holds base64: put the variable under stringData")
	}
	found, err := s.lookUp(ref.name)
	if fallback, hasDefault := strings.CutPrefix(parts[3], ":-"); hasDefault && found.text == "" {
		found = value{text: fallback, found: true}
	}
	s.inserted += len(found.text)
	switch {
	case err != nil:
	case !found.found && !slices.Contains(s.missing, ref.name):
		if s.missing == nil {
			s.firstMissing = s.draft
		}
		s.missing = append(s.missing, ref.name)
	case found.isSecret && slices.Contains(path, "metadata") && !s.isInDocument(path):
		err = s.refuse(path, "the variable %s comes from a Secret, and names, labels and annotations are shown "+
			"in many places: take it from a ConfigMap", ref.name)
	case found.isSecret && s.Kind.Group == helmGroup:
		err = s.refuse(path, "the variable %s comes from a Secret, and a chart's Job and status would show it: "+
			"put it in a Secret in this file, and list that under valuesSecrets", ref.name)
	case s.inserted > maxInsertedBytes:
		err = s.refuse(path, "variables add more than the limit of %d MiB to the file", maxInsertedBytes>>20)
	}
	return ref, found, err
}

func (s *substitution) isInDocument(path fieldPath) bool {
	return len(path) > 2 && slices.Contains(s.documents[s.draft], strings.Join(path[:2], "/"))
}

func (s *substitution) setTyped(ref reference, field field, found value, path fieldPath, set func(any)) error {
	as, text := ref.as, strings.TrimSpace(found.text)
	if as == "" {
		as = field.takes(found.text)
	}
	switch {
	case found.isSecret:
		return s.refuse(path, "the variable %s comes from a Secret, and so can only be text", ref.name)
	case as == asBoolean && (text == "true" || text == "false"):
		set(text == "true")
	case as == asBoolean:
		return s.refuse(path, "the variable %s must be true or false, but is %.40q", ref.name, text)
	case numberPattern.MatchString(text):
		set(json.Number(text))
	default:
		return s.refuse(path, "the variable %s must be a number, but is %.40q", ref.name, text)
	}
	return nil
}
