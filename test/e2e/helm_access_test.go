//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"knarr/test/lab"
)

const guardRefusal = "the Job of a HelmChart acts on this object"

func testHelmEditorGainsNothing(t *testing.T, r helmRelease) {
	as := func(user, command string) lab.Result {
		return r.host.TryKubectl(append([]string{"--as", user}, strings.Fields(command)...)...)
	}
	const binding, account = "knarr:helm:default:editor", "default.helm-editor"
	r.host.Kubectl("create", "rolebinding", "developer", "--clusterrole=edit", "--user=developer")
	r.host.Kubectl("create", "rolebinding", "tenant", "--clusterrole=cluster-admin", "--user=tenant")
	r.host.Kubectl("create", "secret", "generic", "settings", "--from-literal=a=show: {origin: secret}")
	const values = "valuesSecrets: [{name: settings, keys: [a]}]"

	// The hook keeps the Job running.
	r.probe(values, "set: {hang: editor-hook}").awaitShown(`origin="secret"`)
	assertEqual(t, "the binding's subject",
		r.named(binding).get("clusterrolebinding", "{.subjects[*]['namespace','name']}"), "kube-system "+account)
	assertLacks(t, r.host.Kubectl("get", "serviceaccounts,jobs,pods,secrets,configmaps", "-o", "name"),
		"helm-editor", "helm-install-editor", "chart-values-editor", "chart-content-editor")
	assertRefused(t, as("system:serviceaccount:default:helm-editor", "get nodes"), "Forbidden")
	assertRefused(t, as("developer", "create token -n kube-system "+account), "forbidden")
	assertRefused(t, as("developer", "exec -n kube-system job/"+r.installJob()+" -- true"), "forbidden")
	for _, command := range []string{
		`patch secret settings -p {"stringData":{"a":"{}"}}`,
		"delete secret settings",
		"label secret sh.helm.release.v1.editor.v1 owner-",
		"delete secret sh.helm.release.v1.editor.v1",
	} {
		assertRefused(t, as("developer", command), guardRefusal)
	}
	assertRefused(t, as("tenant", `patch helmchart editor --type=merge -p {"spec":{"jobImage":"other"}}`), guardRefusal)
	assertRefused(t, as("tenant", `patch helmchart editor --subresource=status --type=merge `+
		`-p {"status":{"releaseNamespace":"other"}}`), guardRefusal)
	// The rest of the namespace is theirs as before.
	for _, command := range []string{
		"create secret generic own", "label secret own owner=helm name=own", "delete secret own",
	} {
		if err := as("developer", command).Err; err != nil {
			t.Error(err)
		}
	}

	r.probe(values).awaitReady()
	r.awaitNoneLeft("clusterrolebindings", binding)
	r.awaitNoneLeft("secrets", "chart-input-editor")
	assertRefused(t, as("system:serviceaccount:kube-system:"+account, "get nodes"), "Forbidden")
}

// Anyone in the namespace could have stored this release, so its hooks are not run as cluster-admin.
func testHelmInheritedRelease(t *testing.T, r helmRelease) {
	r.host.WriteFile("/root/probe.tgz", string(packChart(t, "probe", "1.0.0")))
	r.helm("install", r.name, "/root/probe.tgz", "--set", "farewell=unvouched")
	r.probe("set: {failure: never upgraded}").awaitProblem("never upgraded")
	r.host.Kubectl("delete", "helmchart", r.name)
	assertLacks(t, r.host.Kubectl("get", "configmaps", "-o", "name"), r.name, "unvouched")
}

func testHelmNamespaceEnds(t *testing.T, r helmRelease) {
	r.host.Kubectl("create", "namespace", "doomed")
	chart := helmManifest("HelmChart", r.name, "targetNamespace: default", chartContent(t, "probe"))
	r.apply(strings.Replace(chart, "namespace: default", "namespace: doomed", 1))
	r.awaitShown(`origin="chart"`)
	r.host.Kubectl("delete", "namespace", "doomed")
	r.awaitNoneLeft("clusterrolebindings,serviceaccounts,jobs,secrets,configmaps", "doomed")
	r.awaitShown(`origin="chart"`)
}

// leaveOldObjects makes the account and its binding as the first release did.
func (r helmRelease) leaveOldObjects() {
	r.t.Helper()
	owned := `labels: {objectset.rio.cattle.io/hash: any}, annotations: {objectset.rio.cattle.io/id: helm-controller-chart-registration,
  objectset.rio.cattle.io/owner-gvk: "helm.cattle.io/v1, Kind=HelmChart",
  objectset.rio.cattle.io/owner-namespace: default, objectset.rio.cattle.io/owner-name: ` + r.name + "}"
	r.apply(fmt.Sprintf(`apiVersion: v1
kind: ServiceAccount
metadata: {name: helm-%[1]s, %[2]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: helm-default-%[1]s, %[2]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, namespace: default, name: helm-%[1]s}]
`, r.name, owned))
}
