//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"knarr/test/lab"
)

const restrictedPod = `{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s}, spec: {
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: web, image: %q, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}
---
`

func TestCISProfile(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	server, agent := network.Host("server"), network.Host("agent")
	// These are plain files on a lab host.
	server.WriteFile("/proc/sys/kernel/panic", "0")
	refusal := server.TryRun("knarr", "server", "--profile=cis")
	assertRefused(t, refusal, "/etc/sysctl.d/", "kernel.panic=10")
	for _, host := range []*lab.Host{server, agent} {
		host.Run("sysctl", "-w", "vm.overcommit_memory=1", "vm.panic_on_oom=0", "kernel.panic=10", "kernel.panic_on_oops=1",
			"kernel.keys.root_maxkeys=1000000", "kernel.keys.root_maxbytes=25000000")
	}
	server.StartServer("--profile=CIS").WaitReady()
	agent.Join(server, "--profile=cis").WaitReady()
	server.Run("knarr", "addon", "wait")
	for _, node := range []string{"server", "agent"} {
		awaitKubectl(t, server, "get --raw /api/v1/nodes/"+node+"/proxy/configz", `"protectKernelDefaults":true`)
	}
	assertRefused(t, server.TryKubectl("run", "plain", "--image="+lab.ToolboxImage), `violates PodSecurity "restricted`)

	server.Kubectl("create", "secret", "generic", "audited", "--from-literal=word=open-sesame")
	lab.AwaitOutput(t, server, "grep audited "+serverDir+"/logs/audit.log", `"verb":"create"`, "system:admin")
	assertEqual(t, "the audit log's mode", server.Run("stat", "-c", "%a", serverDir+"/logs/audit.log"), "600")
	assertEqual(t, "files with the secret", server.TryRun("grep", "-rl", "-e", "open-sesame", "-e", "b3Blbi1zZXNhbWU",
		serverDir).Stdout, "")

	server.WriteManifest("pods.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: other}}\n---\n"+
		fmt.Sprintf(restrictedPod, "web", "default", lab.ToolboxImage)+
		fmt.Sprintf(restrictedPod, "near", "default", lab.ToolboxImage)+
		fmt.Sprintf(restrictedPod, "far", "other", lab.ToolboxImage))
	server.Run("knarr", "addon", "wait", "pods")
	fetch := " -- timeout 3 wget -qO- " + awaitKubectl(t, server, "get pod web -o jsonpath={.status.podIP}", "10.42.") +
		":" + lab.ToolboxPort
	awaitKubectl(t, server, "exec near"+fetch, "web")
	awaitKubectl(t, server, "exec -n other far -- nslookup kubernetes.default.svc.cluster.local", "10.43.0.1")
	assertRefused(t, server.TryKubectl(strings.Fields("exec -n other far"+fetch)...), "exit code")
	assertLacks(t, server.Kubectl("exec", "near", "--", "mount"), "serviceaccount")
	awaitKubectl(t, server, "top node agent", "%")
	server.Run("knarr", "check", "network")
}

func TestOwnAuditPolicyAndPodSecurity(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	host.WriteFile("/root/audit.yaml", "\ufeffapiVersion: audit.k8s.io/v1\r\nkind: Policy\r\n"+
		"rules: [{level: Request, namespaces: [default]}]\r\n")
	host.WriteFile("/root/pods.yaml", `{apiVersion: apiserver.config.k8s.io/v1, kind: AdmissionConfiguration, `+
		`plugins: [{name: PodSecurity, path: levels.yaml}]}`)
	host.WriteFile("/root/levels.yaml", "apiVersion: pod-security.admission.config.k8s.io/v1\n"+
		"kind: PodSecurityConfiguration\ndefaults: {enforce: baseline}\n")
	host.StartServer(append(argumentsBesideGuards(host),
		"--disable-agent", "--audit-policy-file=/root/audit.yaml",
		"--pod-security-admission-config-file=/root/pods.yaml")...).WaitReady()
	lab.AwaitOutput(t, host, "knarr kubectl run mighty --privileged --image=none", `violates PodSecurity "baseline`)
	lab.AwaitOutput(t, host, "grep mighty "+serverDir+"/logs/audit.log", `"privileged":true`)
	t.Run("arguments leave the guards up", func(t *testing.T) { testGuardsStay(t, host.For(t)) })
}
