package source

import (
	"crypto/sha256"
	"slices"
)

// A parseCache lets a load take over what the one before it parsed, so that an edit
// costs only the documents that it touches.
type parseCache struct{ earlier, current parsedSections }

type parsedSections map[sectionKey]parsedSection

type sectionKey struct {
	text [sha256.Size]byte
	// The items of a List may take their type from it.
	listKind, listVersion string
}

func keyOf(s section, list map[string]any) sectionKey {
	kind, _ := list["kind"].(string)
	version, _ := list["apiVersion"].(string)
	return sectionKey{sha256.Sum256(s.text), kind, version}
}

type parsedSection struct {
	objects []Object
	// line is where the section began.
	line       int
	aliasBytes int
}

func (c *parseCache) keep(key sectionKey, parsed parsedSection) {
	if c.current == nil {
		c.current = make(parsedSections, len(c.earlier))
	}
	c.current[key] = parsed
}

// movedTo returns the objects as they are placed if their section begins at start.
func (p parsedSection) movedTo(start Position) []Object {
	objects := slices.Clone(p.objects)
	for i := range objects {
		objects[i].Position = start.onLine(start.Line + objects[i].Position.Line - p.line)
	}
	return objects
}
