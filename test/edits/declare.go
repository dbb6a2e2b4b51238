// Package edits makes seeded random declarations of a few objects, and judges
// whether a cluster holds what they say. It serves the deployer's property tests.
package edits

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
)

type fields = map[string]any

// BuiltInKinds are the kinds that Declare knows, besides CustomKind.
func BuiltInKinds() []string {
	return []string{"Service", "Deployment", "Secret", "ConfigMap", "NetworkPolicy"}
}

// CustomKind is in example.test/v1, and CustomProperties is its schema.
const (
	CustomKind       = "Gadget"
	CustomProperties = `        properties:
          spec:
            type: object
            properties:
              size: {type: integer, default: 3}
              note: {type: string}
              limits: {type: object, properties: {cpu: {type: string}, disk: {type: string}}}
              values: {type: object, x-kubernetes-preserve-unknown-fields: true}
              listeners:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items: {type: object, required: [name], properties: {name: {type: string}, host: {type: string}}}
`
)

// Declare returns an object as JSON. meaning seeds what it says. spelling seeds
// how it leaves fields unset: by omission, as null or as empty.
func Declare(kind, namespace, name string, meaning, spelling uint64) []byte {
	d := drawing{rand.New(rand.NewPCG(meaning, 1)), rand.New(rand.NewPCG(spelling, 2))}
	metadata := fields{"name": name, "namespace": namespace}
	d.maybe(metadata, "labels", d.texts())
	d.maybe(metadata, "annotations", d.texts())
	object := fields{"apiVersion": "v1", "kind": kind, "metadata": metadata}
	switch kind {
	case "Service":
		object["spec"] = d.service()
	case "Deployment":
		object["apiVersion"], object["spec"] = "apps/v1", d.deployment(name)
	case "Secret":
		d.secret(object)
	case "ConfigMap":
		d.maybe(object, "data", d.texts())
		d.maybe(object, "misspelt", nil)
	case "NetworkPolicy":
		object["apiVersion"], object["spec"] = "networking.k8s.io/v1", d.policy()
	case CustomKind:
		object["apiVersion"], object["spec"] = "example.test/v1", d.gadget()
	}
	// These values can all be encoded.
	text, _ := json.Marshal(object)
	// YAML allows these two only as escapes.
	return []byte(strings.NewReplacer("\u0085", `\u0085`, "\u007f", `\u007f`).Replace(string(text)))
}

type drawing struct{ meaning, spelling *rand.Rand }

func (d drawing) oneIn(n int) bool { return d.meaning.IntN(n) == 0 }

func pick[T any](d drawing, choices ...T) T { return choices[d.meaning.IntN(len(choices))] }

// some returns a few of the items, in any order.
func (d drawing) some(least int, items ...any) []any {
	d.meaning.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:least+d.meaning.IntN(len(items)-least+1)]
}

// maybe sets a field of a built-in kind half the time. A nil value stands for
// a field that the kind does not have.
func (d drawing) maybe(into fields, key string, value any) {
	switch {
	case value == nil:
		if d.oneIn(6) {
			into[key] = "unknown"
		}
	case d.oneIn(2):
		into[key] = value
	case d.spelling.IntN(3) == 0:
		into[key] = nil
	case d.spelling.IntN(2) == 0:
		switch value.(type) {
		case string:
			into[key] = ""
		case []any:
			into[key] = []any{}
		case map[string]string:
			into[key] = fields{}
		}
	}
}

func (d drawing) texts() map[string]string {
	texts := map[string]string{}
	for _, key := range d.some(0, "a", "b", "c") {
		texts[key.(string)] = pick(d, "1", "2", "")
	}
	return texts
}

func (d drawing) ports(number string, least int) []any {
	var ports []any
	for i, protocol := range []string{"TCP", "UDP", "TCP", "UDP"} {
		port := fields{"name": fmt.Sprint(pick(d, "p", "q"), i), number: []int{443, 443, 53, 80}[i], "protocol": protocol}
		if protocol == "TCP" {
			delete(port, "protocol")
			d.maybe(port, "protocol", protocol)
		}
		if number == "port" {
			d.maybe(port, "targetPort", pick(d, 8000, 9000))
		}
		ports = append(ports, port)
	}
	return d.some(least, ports...)
}

func (d drawing) service() fields {
	spec := fields{"ports": d.ports("port", 1)}
	d.maybe(spec, "selector", d.texts())
	d.maybe(spec, "sessionAffinity", "ClientIP")
	if d.spelling.IntN(2) == 0 {
		spec["clusterIP"] = ""
	}
	return spec
}

func (d drawing) container(name string) fields {
	container := fields{"name": name, "image": pick(d, "localhost/a:1", "localhost/a:2")}
	var env []any
	// The kubelet allows a name twice, and lets the later value refer to the earlier.
	for _, name := range d.some(0, "A", "B", "C", pick(d, "D", "E", "F", "A")) {
		variable := fields{"name": name}
		if d.oneIn(4) {
			variable["valueFrom"] = fields{"fieldRef": fields{"fieldPath": "metadata.name"}}
		} else {
			d.maybe(variable, "value", pick(d, "1", "2"))
		}
		env = append(env, variable)
	}
	d.maybe(container, "env", env)
	d.maybe(container, "ports", d.ports("containerPort", 0))
	d.maybe(container, "args", d.some(0, "-a", "-b"))
	d.maybe(container, "resources", fields{pick(d, "limits", "requests"): fields{pick(d, "cpu", "memory"): "1"}})
	d.maybe(container, "livenessProbe", pick(d, fields{"httpGet": fields{"port": 80}},
		fields{"tcpSocket": fields{"port": 80}, "periodSeconds": 5}))
	return container
}

func (d drawing) deployment(name string) fields {
	pod := fields{"containers": d.some(1, d.container("main"), d.container("side"))}
	d.maybe(pod, "serviceAccountName", pick(d, "one", "two"))
	d.maybe(pod, "nodeSelector", d.texts())
	d.maybe(pod, "volumes",
		[]any{pick(d, fields{"name": "v", "emptyDir": fields{}}, fields{"name": "v", "configMap": fields{"name": "c"}})})
	metadata := fields{"labels": fields{"app": name}}
	d.maybe(metadata, "annotations", d.texts())
	spec := fields{"replicas": 0, "revisionHistoryLimit": 0, "selector": fields{"matchLabels": fields{"app": name}},
		"template": fields{"metadata": metadata, "spec": pod}}
	d.maybe(spec, "strategy", pick(d, fields{"type": "Recreate"}, fields{"rollingUpdate": fields{"maxSurge": 2}}))
	return spec
}

func (d drawing) secret(object fields) {
	plain, encoded := map[string]string{}, map[string]string{}
	for _, key := range d.some(0, "a", "b", "c") {
		// Long values differ only where the record on the object does not show it.
		value := strings.Repeat("x", pick(d, 0, 100)) + pick(d, "1", "2")
		if d.oneIn(2) {
			plain[key.(string)] = value
		} else {
			encoded[key.(string)] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	d.maybe(object, "stringData", plain)
	d.maybe(object, "data", encoded)
}

func (d drawing) policy() fields {
	spec := fields{"podSelector": pick(d, fields{}, fields{"matchLabels": fields{pick(d, "a", "b"): "1"}})}
	d.maybe(spec, "ingress", d.some(0, fields{}, fields{"from": []any{fields{"podSelector": fields{}}}}))
	d.maybe(spec, "egress", d.some(0, fields{"ports": []any{fields{"port": 53}}}))
	return spec
}

// gadget's empty values are part of its meaning, since no client can know otherwise.
func (d drawing) gadget() fields {
	spec := fields{}
	for _, choice := range []struct {
		key    string
		values []any
	}{
		{"size", []any{1, nil}},
		{"note", []any{"a", "", nil, "next\u0085line", "rub\u007fout"}},
		{"limits", []any{fields{}, fields{"cpu": "1"}, fields{"disk": "1"}, nil}},
		{"values", []any{fields{}, fields{"a": nil}, fields{"a": 1}, fields{"a": fields{"b": 1}},
			fields{"a": fields{"c": 1}, "d": []any{1}}}},
		{"listeners", []any{d.some(0, fields{"name": "a"}, pick(d, fields{"name": "b"}, fields{"name": "b", "host": "h"}))}},
	} {
		if !d.oneIn(3) {
			spec[choice.key] = pick(d, choice.values...)
		}
	}
	return spec
}
