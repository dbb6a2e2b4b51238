package options

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Shared holds the values of cluster-wide options by name. One that is absent has its default.
type Shared map[string][]string

// Equal reports whether both have the same options with the same values.
func (s Shared) Equal(other Shared) bool { return maps.EqualFunc(s, other, slices.Equal) }

// Agreement records the cluster-wide options that are in effect, and which server gave which.
type Agreement struct {
	InEffect Shared `json:"inEffect"`
	// Given has what each server, by its ID, was last started with.
	Given map[string]Shared `json:"given"`
}

// With returns the agreement once a server has started with given. A server
// that is joining must accept all values. Any other changes those that were edited
// in its configuration, and a value lapses when the last server stops giving it.
func (a Agreement) With(id string, given Shared, joining bool) (next Agreement, overruled []string, err error) {
	next = Agreement{InEffect: Shared{}, Given: map[string]Shared{}}
	maps.Copy(next.InEffect, a.InEffect)
	maps.Copy(next.Given, a.Given)
	before, known := a.Given[id]
	// After a restore no server is known, and the objects have the snapshot's addresses.
	restored := !known && a.InEffect != nil
	next.Given[id] = given

	var cluster Config
	if err := cluster.adopt(a.InEffect); err != nil {
		return a, nil, err
	}
	present := newTable(&target{Config: cluster})
	for _, name := range slices.Sorted(maps.Keys(given)) {
		opt := present.find(name, Server)
		if opt == nil {
			continue
		}
		theirs := opt.sharedValues()
		fixed := joining || restored && isStoredInObjects(name)
		edited := !slices.Equal(given[name], before[name])
		if slices.Equal(given[name], theirs) || edited && !fixed {
			next.InEffect[name] = given[name]
			continue
		}
		overruled = append(overruled,
			fmt.Sprintf("%s is %s here, but %s in the cluster", name, opt.quote(given[name]), opt.quote(theirs)))
	}
	if !known && len(overruled) > 0 {
		differences := strings.Join(overruled, "; ")
		return a, nil, errors.New(differences + ": leave it out, and this server takes the cluster's")
	}
	for name := range before {
		if !next.anyServerGives(name) {
			delete(next.InEffect, name)
		}
	}
	return next, overruled, nil
}

func (a Agreement) anyServerGives(name string) bool {
	for _, given := range a.Given {
		if given[name] != nil {
			return true
		}
	}
	return false
}

func isStoredInObjects(name string) bool {
	return slices.Contains([]string{"cluster-cidr", "service-cidr", "cluster-dns", "cluster-domain"}, name)
}

// sharedValues sorts the lists in which order means nothing.
func (o *option) sharedValues() []string {
	values := o.value.get()
	if o.name == "disable" || o.name == "flannel-masq-except" || o.name == "flannel-allow-from" {
		slices.Sort(values)
	}
	return values
}

func (o *option) quote(values []string) string {
	if o.secret {
		return masked
	}
	return fmt.Sprintf("%q", strings.Join(values, ","))
}

// givenClusterWide lists the cluster-wide options that the user has set.
func (l *loader) givenClusterWide() Shared {
	var given Shared
	for _, opt := range l.table {
		if opt.clusterWide && len(l.accepted[opt]) > 0 {
			if given == nil {
				given = Shared{}
			}
			given[opt.name] = opt.sharedValues()
		}
	}
	return given
}
