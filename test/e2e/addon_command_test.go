//go:build e2e

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

func testAddonCommands(t *testing.T, d deployer) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: cli}\nstringData: {password: hunter-1}\n"
	d.WriteManifest("cli.yaml", documents(configMapYAML("cli", "old"), configMapYAML("cli-dropped", "x"), secret))
	assertContains(t, d.addonCommand("wait", "cli", "--timeout", "2m").Stderr, "[1/1] cli: Ready")
	before := d.awaitValue("cli", "old")

	var listed []k3sv1.Addon
	if err := json.Unmarshal([]byte(d.Run("knarr", "addon", "list", "-o", "json")), &listed); err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "listed", slices.ContainsFunc(listed, func(addon k3sv1.Addon) bool { return addon.Name == "cli" }), true)
	assertContains(t, d.Run("knarr", "addon", "list"), "NAME", "cli.yaml")

	assertEqual(t, "diff of an applied file", d.Run("knarr", "addon", "diff", manifestPath("cli.yaml")), "no changes")
	d.WriteFile("/tmp/cli.yaml", documents(configMapYAML("cli", "new"), configMapYAML("cli-added", "x"),
		strings.Replace(secret, "-1", "-2", 1)))
	shown := d.Run("knarr", "addon", "diff", "/tmp/cli.yaml")
	assertContains(t, shown, "update ConfigMap default/cli", "-  value: old", "+  value: new",
		"create ConfigMap default/cli-added",
		"delete ConfigMap default/cli-dropped", "password: (hidden, changed)")
	assertLacks(t, shown, "hunter", "aHVudGVy")
	d.assertUntouched(before)
	d.assertNoConfigMap("cli-added")
	d.awaitValue("cli-dropped", "x")
	d.Kubectl("patch", "configmap", "cli", "-p", `{"data": {"value": "by hand"}}`)
	assertContains(t, d.addonCommand("diff", "-o", "json").Stdout, `"addon": "cli"`, "-  value: by hand")

	assertContains(t, d.Run("knarr", "addon", "check", "/tmp/cli.yaml"), "ok, objects: 3")
	d.WriteFile("/tmp/bad.yaml", documents(configMapYAML("fine", "x"), configMapYAML("Not_Valid", "x")+"dtaa: {}\n"))
	assertRefused(t, d.addonCommand("check", "/tmp/bad.yaml"), "bad.yaml:6 (document 2)", `unknown field "dtaa"`)
	assertRefused(t, d.addonCommand("diff", "/tmp/bad.yaml"), "bad.yaml:6", "Not_Valid")
	assertRefused(t, d.addonCommand("check", "/tmp/absent.yaml", "-o", "json"), `"errors"`, "no such file")
	assertRefused(t, d.addonCommand("wait", "absent", "--timeout", "1s"), "not Ready after 1s")
}
