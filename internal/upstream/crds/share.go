package crds

import (
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"strings"
)

// parts makes copies of values in which equal parts are stored once. Schemas repeat
// themselves a great deal, and a CRD's revisions mostly differ in their status alone.
// It never writes to what it is given, and nobody may write to what it returns.
type parts struct {
	known map[partKey]part
	count uint64
}

// partKey describes a value exactly: a leaf by its bytes, and others by their children's numbers.
type partKey struct {
	kind    reflect.Type
	content string
}

type part struct {
	// number is 0 for a zero value.
	number uint64
	value  reflect.Value
}

func newParts() *parts { return &parts{known: map[partKey]part{}} }

func shared[T any](p *parts, value T) (result T) {
	reflect.ValueOf(&result).Elem().Set(p.of(reflect.ValueOf(&value).Elem()).value)
	return result
}

func (p *parts) of(value reflect.Value) part {
	if value.IsZero() {
		return part{value: value}
	}
	switch value.Kind() {
	case reflect.String:
		return p.leaf(value, value.String())
	case reflect.Bool:
		return p.leaf(value, "")
	case reflect.Int, reflect.Int32, reflect.Int64:
		return p.leaf(value, string(binary.AppendVarint(nil, value.Int())))
	case reflect.Float64:
		return p.leaf(value, string(binary.AppendUvarint(nil, math.Float64bits(value.Float()))))
	case reflect.Interface, reflect.Pointer:
		return p.ofReference(value)
	case reflect.Slice:
		return p.ofSlice(value)
	case reflect.Map:
		return p.ofMap(value)
	case reflect.Struct:
		return p.ofStruct(value)
	}
	return p.unique(value)
}

func (p *parts) unique(value reflect.Value) part {
	p.count++
	return part{p.count, value}
}

// find calls fill, with a zero value to set, only for content that is new.
func (p *parts) find(kind reflect.Type, content string, fill func(fresh reflect.Value)) part {
	key := partKey{kind, content}
	found, isKnown := p.known[key]
	if !isKnown {
		fresh := reflect.New(kind).Elem()
		fill(fresh)
		found = p.unique(fresh)
		p.known[key] = found
	}
	return found
}

func (p *parts) leaf(value reflect.Value, content string) part {
	return p.find(value.Type(), content, func(fresh reflect.Value) { fresh.Set(value) })
}

func numbers(children ...part) string {
	var content []byte
	for _, child := range children {
		content = binary.AppendUvarint(content, child.number)
	}
	return string(content)
}

func (p *parts) ofReference(value reflect.Value) part {
	target := p.of(value.Elem())
	if value.Kind() == reflect.Interface {
		// Zero values have one number, although an interface tells false from 0.
		return p.find(value.Type(), numbers(target)+target.value.Type().String(), func(fresh reflect.Value) {
			fresh.Set(target.value)
		})
	}
	return p.find(value.Type(), numbers(target), func(fresh reflect.Value) {
		fresh.Set(reflect.New(value.Type().Elem()))
		fresh.Elem().Set(target.value)
	})
}

func (p *parts) ofSlice(value reflect.Value) part {
	if value.Type().Elem().Kind() == reflect.Uint8 {
		return p.leaf(value, string(value.Bytes()))
	}
	items := make([]part, value.Len())
	for i := range items {
		items[i] = p.of(value.Index(i))
	}
	return p.find(value.Type(), numbers(items...), func(fresh reflect.Value) {
		fresh.Set(reflect.MakeSlice(value.Type(), len(items), len(items)))
		for i, item := range items {
			fresh.Index(i).Set(item.value)
		}
	})
}

func (p *parts) ofMap(value reflect.Value) part {
	keys := value.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	var pairs []part
	for _, key := range keys {
		pairs = append(pairs, p.of(key), p.of(value.MapIndex(key)))
	}
	return p.find(value.Type(), numbers(pairs...), func(fresh reflect.Value) {
		fresh.Set(reflect.MakeMapWithSize(value.Type(), len(keys)))
		for pair := range slices.Chunk(pairs, 2) {
			fresh.SetMapIndex(pair[0].value, pair[1].value)
		}
	})
}

func (p *parts) ofStruct(value reflect.Value) part {
	fields := make([]part, value.NumField())
	for i := range fields {
		if isExported := value.Field(i).CanInterface(); !isExported {
			return p.unique(value)
		}
		fields[i] = p.of(value.Field(i))
	}
	return p.find(value.Type(), numbers(fields...), func(fresh reflect.Value) {
		for i, field := range fields {
			fresh.Field(i).Set(field.value)
		}
	})
}
