package options

import (
	"fmt"
	"strings"
	"testing"
)

func TestServersAgree(t *testing.T) {
	var agreement Agreement
	for _, step := range []struct {
		why, server string
		given       Shared
		joining     bool
		want        string
	}{
		{"the first sets it", "a", Shared{"cluster-domain": {"one"}}, false, "map[cluster-domain:[one]] []"},
		{"a new one may not differ", "b", Shared{"cluster-domain": {"two"}}, true,
			`cluster-domain is "two" here, but "one" in the cluster`},
		{"nor from a default", "b", Shared{"flannel-backend": {"none"}}, true,
			`flannel-backend is "none" here, but "vxlan"`},
		{"secrets are not shown", "b", Shared{"agent-token": {"hush"}}, true, "agent-token is " + masked},
		{"nor may a restored one change addresses", "b", Shared{"cluster-domain": {"two"}}, false,
			`cluster-domain is "two" here`},
		{"it may repeat it", "b", Shared{"cluster-domain": {"one"}}, true, "map[cluster-domain:[one]] []"},
		{"an edit changes it", "b", Shared{"cluster-domain": {"two"}}, false, "map[cluster-domain:[two]] []"},
		{"a restart does not change it back", "a", Shared{"cluster-domain": {"one"}}, false,
			`map[cluster-domain:[two]] [cluster-domain is "one" here`},
		{"it stays while one gives it", "a", nil, false, "map[cluster-domain:[two]] []"},
		{"and lapses with the last", "b", nil, false, "map[] []"},
	} {
		next, overruled, err := agreement.With(step.server, step.given, step.joining)
		got := fmt.Sprint(next.InEffect, " ", overruled)
		agreement = next
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, step.want) {
			t.Errorf("%s: got %s, want %s", step.why, got, step.want)
		}
	}
}

func TestDatastoreEndpointsAreNeverQuoted(t *testing.T) {
	for _, text := range []string{
		"postgres://u:hush%zz@h/db", "mysql://u:hush@h:3306/db", "https://u:hush@h:2379", "nats://hush", "hush",
	} {
		if _, err := datastoreEndpoint().parse(text); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
