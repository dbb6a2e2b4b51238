package config

import "slices"

// pair makes a singular field the first entry of its plural, whichever of the
// two the caller set.
func pair[T comparable](first *T, all *[]T, fallback ...T) {
	var zero T
	switch {
	case len(*all) > 0:
	case *first != zero:
		*all = []T{*first}
	default:
		*all = fallback
	}
	if len(*all) > 0 {
		*first = (*all)[0]
	}
}

func union(list []string, more ...string) []string {
	all := slices.Concat(list, more)
	slices.Sort(all)
	return slices.Compact(all)
}

func setDefault(field *string, value string) {
	if *field == "" {
		*field = value
	}
}
