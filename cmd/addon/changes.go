package addon

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"knarr/cmd/command"
	"knarr/internal/addon/live"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

const hiddenAndChanged = "(hidden, changed)"

type action string

const (
	actionCreate  action = "create"
	actionUpdate  action = "update"
	actionReplace action = "replace"
	actionDelete  action = "delete"
	actionKeep    action = "keep"
	actionWait    action = "wait"
	actionFail    action = "fail"
)

// change is what happens, or would happen, to one object.
type change struct {
	Addon    string                 `json:"addon"`
	Action   action                 `json:"action"`
	Object   *k3sv1.ObjectReference `json:"object,omitempty"`
	Message  string                 `json:"message,omitempty"`
	Warnings []string               `json:"warnings,omitempty"`
	Diff     string                 `json:"diff,omitempty"`
}

func failure(addon, message string) change {
	return change{Addon: addon, Action: actionFail, Message: message}
}

func printChanges(s session, changes []change) error {
	problems := 0
	for _, change := range changes {
		if change.Action == actionFail {
			problems++
		}
	}
	return errors.Join(command.Print(s.Context, changes, func(out io.Writer) error {
		if len(changes) == 0 {
			fmt.Fprintln(out, "no changes")
		}
		for _, change := range changes {
			line := change.Addon + ": " + string(change.Action)
			if change.Object != nil {
				line += " " + change.Object.String()
			}
			if change.Message != "" {
				line += ": " + change.Message
			}
			fmt.Fprintln(out, strings.Join(append([]string{line}, change.Warnings...), "\n  warning: "))
			fmt.Fprint(out, change.Diff)
		}
		return nil
	}), failures(problems))
}

func unifiedDiff(current, wanted *live.Object) string {
	before, after := map[string]any{}, live.Comparable(wanted).Object
	if current != nil {
		before = live.Comparable(current).Object
	}
	if wanted.GetAPIVersion() == "v1" && wanted.GetKind() == "Secret" {
		maskSecret(before, after)
	} else {
		maskVariables(before, after, current, wanted)
	}
	lines := func(object map[string]any) []string {
		if len(object) == 0 {
			return nil
		}
		// What was decoded from JSON can be encoded again.
		text, _ := yaml.Marshal(object)
		return difflib.SplitLines(strings.TrimSuffix(string(text), "\n"))
	}
	text, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{
		A: lines(before), B: lines(after), FromFile: "cluster", ToFile: "file", Context: 3,
	})
	return text
}

// maskVariables hides the values that came from Secrets, in either version of the object.
func maskVariables(before, after map[string]any, current, wanted *live.Object) {
	old := map[string]bool{}
	live.ReplaceHidden(before, func(value string) string {
		old[value] = true
		return live.Hidden
	}, current, wanted)
	live.ReplaceHidden(after, func(value string) string {
		if current == nil || old[value] {
			return live.Hidden
		}
		return hiddenAndChanged
	}, current, wanted)
}

// maskSecret shows which keys change, and none of their values.
func maskSecret(before, after map[string]any) {
	oldData, _ := before["data"].(map[string]any)
	newData, _ := after["data"].(map[string]any)
	for key, value := range newData {
		newData[key] = live.Hidden
		if old, existed := oldData[key]; existed && old != value {
			newData[key] = hiddenAndChanged
		}
	}
	for key := range oldData {
		oldData[key] = live.Hidden
	}
	unstructured.RemoveNestedField(before, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	unstructured.RemoveNestedField(after, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
}
