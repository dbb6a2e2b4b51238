package compose

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestKeysThatCarryOver(t *testing.T) {
	for keys, parts := range map[string][]string{
		"tty: false": {
			"'type':'Recreate'", "'imagePullPolicy':'IfNotPresent'", "'automountServiceAccountToken':false",
			"'enableServiceLinks':false", "'terminationGracePeriodSeconds':10", "RuntimeDefault", "!nodeSelector", "!affinity",
		},
		"command: sh -c 'echo $$(A) $$$$'":                {"'args':['sh','-c','echo $$(A) $$$$']"},
		"entrypoint: ''\n    command: [a]":                {"'command':['a']", "!args"},
		"user: root:20\n    group_add: [5]":               {"'runAsUser':0,'runAsGroup':20", "'supplementalGroups':[5]"},
		"cap_add: [cap_net_admin]\n    read_only: 'true'": {"'add':['NET_ADMIN']", "'readOnlyRootFilesystem':true"},
		"security_opt: [no-new-privileges=true]":          {"'allowPrivilegeEscalation':false"},
		"cpus: 0.5\n    mem_limit: 1g":                    {"'limits':{'cpu':'500m','memory':'1Gi'},'requests':{'cpu':'0','memory':'0'}"},
		"deploy: {replicas: '3', resources: {reservations: {memory: 64M}}}": {
			"'replicas':3", "RollingUpdate", "'requests':{'memory':'64Mi'}", "!limits",
		},
		"scale: 2\n    volumes: [/srv:/srv]": {"Recreate", "'path':'/srv'", "control-plane", "knarr-host"},
		"healthcheck: {test: a $$B, interval: 1m, timeout: 1500ms, retries: 5}": {
			"'readinessProbe':{'exec':{'command':['/bin/sh','-c','a $$B']},'timeoutSeconds':2,'periodSeconds':60,'failureThreshold':5}",
			"'periodSeconds':5,'failureThreshold':2147483647", "!livenessProbe",
		},
		"healthcheck: {test: [NONE]}":                                    {"!Probe"},
		"network_mode: host\n    pid: host":                              {"'hostNetwork':true,'hostPID':true", "ClusterFirstWithHostNet"},
		"hostname: a.test\n    init: true":                               {"'hostnameOverride':'a.test'", "'shareProcessNamespace':true"},
		"extra_hosts: ['a=192.0.2.1']":                                   {"{'ip':'192.0.2.1','hostnames':['a']}"},
		"dns: 192.0.2.53\n    dns_opt: [ndots:1]":                        {"'dnsPolicy':'None'", "{'name':'ndots','value':'1'}"},
		"shm_size: 1g\n    tmpfs: /t:size=1m":                            {"'sizeLimit':'1Gi'", "'/dev/shm'", "'sizeLimit':'1Mi'"},
		"labels: {a.b: c, traefik.enable: true}":                         {"'annotations':{'a.b':'c'}"},
		"platform: linux/arm64/v8\n    runtime: x":                       {"arch':'arm64'", "'runtimeClassName':'x'"},
		"devices: [/dev/net/tun]":                                        {"'path':'/dev/net/tun'", "!privileged"},
		"sysctls: [net.ipv4.tcp_syncookies=1]":                           {"{'name':'net.ipv4.tcp_syncookies','value':'1'}"},
		"volumes: [/data]":                                               {"'claimName':'web-", "'args':['fill','/data','/volumes/0']", "'reference':'app'"},
		"volumes: [{type: volume, target: /d, volume: {nocopy: true}}]":  {"!fill"},
		"x-other: ${UNSET}\n    logging: {options: {max-size: 1m}}":      {"!max-size"},
		"volumes: [/a:/a]\nx-knarr: {node: pi}":                          {"'values':['pi']", "!knarr-host", "!control-plane"},
		"volumes: [vv:/v]\nvolumes: {vv: {external: {name: old.claim}}}": {"'claimName':'old.claim'"},
		"secrets: [{source: s, mode: 0400}]\nsecrets: {s: {content: x}}": {"'/run/secrets/s'", "'defaultMode':256"},
	} {
		t.Run(keys, func(t *testing.T) { renderText(t, web(keys)).expect("Deployment/web", parts...) })
	}
}

func TestPorts(t *testing.T) {
	r := renderText(t, web(`ports: ["8080:80", "[::]:8080:80", "53-54:53-54/udp", 9000, "127.0.0.1:5432:5432"]`, "expose: [70]"))
	r.expect("Service/web-published", "LoadBalancer", "'port':8080,'targetPort':80", "udp-54", "'Local'", "!5432", "!9000")
	r.expect("Service/web-node-ports", "NodePort", "tcp-9000", "!5432")
	r.expect("Service/web", "'clusterIP':'None'", "'publishNotReadyAddresses':true", "tcp-70", "tcp-80")
	r.expect("Deployment/web", "'ports':[{'hostPort':5432,'containerPort':5432,'protocol':'TCP','hostIP':'127.0.0.1'}]")
}

const twoTiers = `
services:
  web: {image: app, depends_on: {my_db: {condition: service_healthy}, migrate: {condition: service_completed_successfully}}}
  migrate: {image: app, depends_on: [my_db]}
  my_db: {image: db, container_name: SQL, volumes: [data:/data], healthcheck: {test: [CMD, ok]}}
volumes: {data: , unused: {driver: other}}
`

func TestStrategies(t *testing.T) {
	const account = "ServiceAccount/*depends-on Role/*depends-on RoleBinding/*depends-on "
	const apart = "PersistentVolumeClaim/*data " + account + "Service/migrate Service/my-db Service/sql Service/web " +
		"Deployment/*my-db Job/*migrate Deployment/*web"
	own := renderText(t, twoTiers)
	equal(t, own.names(), "Namespace/shop "+strings.ReplaceAll(apart, "*", ""))
	own.expect("Namespace/shop", "when-empty")
	own.expect("PersistentVolumeClaim/data", "'namespace':'shop'", "!prune")
	own.expect("Deployment/web", "['wait','job/migrate','migrate','completed']", "['wait','deployment/my-db','my-db','healthy']")
	own.expect("Job/migrate", "'restartPolicy':'Never'", "'backoffLimit':0", "'my-db','started']")
	equal(t, len(own.template("web").Spec.Containers[0].VolumeMounts), 0)

	shared := renderText(t, twoTiers+"x-knarr: {strategy: shared-namespace}")
	equal(t, shared.names(), strings.ReplaceAll(apart, "*", "shop-"))
	shared.expect("Service/my-db", "'namespace':'default'")

	single := renderText(t, twoTiers+"name: Other_Name\nx-knarr: {strategy: single-pod}")
	spec := single.template("other-name").Spec
	var order []string
	for _, c := range spec.InitContainers {
		order = append(order, c.Name+strings.Trim(encoded(c.RestartPolicy), `"nul`))
	}
	equal(t, strings.Join(order, " ")+" "+spec.Containers[0].Name, "fill-volumes-of-my-db my-dbAlways migrate web")
	single.expect("Deployment/other-name", "{'ip':'127.0.0.1','hostnames':['migrate','my-db','sql','web']}", "!serviceAccountName")
}

func TestRemarks(t *testing.T) {
	equal(t, len(renderText(t, web("container_name: My_Web")).Notes), 0)
	r := renderText(t, web("container_name: my.web", "labels: [traefik.a=1, traefik.b=2]"))
	equal(t, len(r.Notes), 2)
	equal(t, r.Notes[1], "my.web is not a single DNS label, so the other services must call it my-web")
	r.object("Service/my-web")
}

func TestWhatRunsOnce(t *testing.T) {
	for keys, want := range map[string]string{
		"tty: true": "Deployment", "restart: always": "Deployment", "restart: 'no'": "Job", "restart: on-failure:3": "Job",
		"restart: on-failure\n    ports: [80]": "Deployment", "deploy: {mode: replicated-job}": "Job",
		"deploy: {restart_policy: {condition: none}}": "Job",
	} {
		renderText(t, web(keys)).object(want + "/web")
	}
	renderText(t, web("restart: on-failure:3")).expect("Job/web", "'backoffLimit':3", "OnFailure")
}

func TestAServiceJoinsAnothersPod(t *testing.T) {
	r := renderText(t, web("network_mode: service:vpn")+"  vpn: {image: vpn, ports: ['127.0.0.1:80:80']}")
	spec := r.template("vpn").Spec
	equal(t, spec.InitContainers[0].Name+" "+spec.Containers[0].Name, "vpn web")
	equal(t, spec.Containers[0].Ports[0].HostPort, 80)
}

func TestWritersExcludeEachOther(t *testing.T) {
	r := renderText(t, `
services:
  a: {image: i, volumes: [vv:/v]}
  b: {image: i, volumes: [vv:/v], scale: 2}
  c: {image: i, volumes: [vv:/v:ro]}
volumes: {vv: }`)
	r.expect("Deployment/a", "'operator':'NotIn','values':['b']")
	r.expect("Deployment/b", "'operator':'NotIn','values':['a','b']", "Recreate")
	r.expect("Deployment/c", "!podAntiAffinity", "!"+volumeLabel)
}

func TestNetworks(t *testing.T) {
	if names := renderText(t, web("networks: [a]")+"networks: {a: }").names(); strings.Contains(names, "Policy") {
		t.Errorf("one network separates nothing, but got %s", names)
	}
	r := renderText(t, web("networks: [default, back]", "ports: ['1:80']")+
		"  db: {image: i, networks: [back]}\n  alone: {image: i, network_mode: none}\nnetworks: {back: {internal: true}}")
	r.expect("NetworkPolicy/web", "{'ports':[{'protocol':'TCP','port':80}]}", "io/back", "io/default", "!Egress")
	r.expect("NetworkPolicy/db", "io/back", "!io/default", "Egress", "kube-dns", "!6443")
	r.expect("NetworkPolicy/alone", "['Ingress','Egress']", "!'ingress'", "!'egress'")
}

func TestEnvironment(t *testing.T) {
	t.Setenv("FROM_SERVER", "leaked")
	r := render(t, folder{
		".env":  "\ufeffA=dot\r\nPASSED=on\r\nCOMPOSE_PROFILES=x\r\n",
		"1.env": "B=one\nC=one\nD=one", "2.env": "C=two ${B} ${A}\nTEXT='$x $(y)'\nFROM_SERVER",
		"compose.yaml": web("profiles: [x]", "env_file: [1.env, 2.env, {path: absent, required: false}]",
			"environment: [D=own, PASSED, FROM_SERVER, 'E=${FROM_SERVER:-}', 'a:b=${COMPOSE_PROJECT_NAME}']") +
			"  off: {profiles: [y], build: '${UNSET}'}",
	}.source(t))
	data := r.object("Secret/web-env").(*corev1.Secret).Data
	var got []string
	for _, variable := range r.template("web").Spec.Containers[0].Env {
		value := variable.Value
		if variable.ValueFrom != nil {
			value = string(data[variable.ValueFrom.SecretKeyRef.Key])
		}
		got = append(got, variable.Name+"="+value)
	}
	equal(t, strings.Join(got, ","), "B=one,C=two one dot,D=own,E=,PASSED=on,TEXT=$x $(y),a:b=shop")
}

func TestEditsRollOnlyTheirUsers(t *testing.T) {
	files := folder{".env": "A=1", "web.env": "B=1", "config": "1", "secret": "1", "bound.json": "1", "data/own.json": "1",
		"compose.yaml": web("environment: [A]", "env_file: web.env", "configs: [c]", "secrets: [s]",
			"volumes: [./bound.json:/b:ro, ./data:/data, ./data/own.json:/own:ro]") + `
  other: {image: i, depends_on: [web]}
  follower: {image: i, depends_on: {web: {condition: service_started, restart: true}}}
configs: {c: {file: config}}
secrets: {s: {file: secret}}`}
	source := files.source(t)
	before := render(t, source)
	equal(t, before.Written[0], "data")
	for _, name := range []string{".env", "web.env", "config", "secret", "bound.json", "data/own.json"} {
		if err := os.WriteFile(filepath.Join(source.ManifestsDir, "shop", name), []byte(files[name]+"2"), 0o600); err != nil {
			t.Fatal(err)
		}
		after := render(t, source)
		for service, rolls := range map[string]bool{"web": true, "follower": true, "other": false} {
			// A container may write to data, and must not restart itself by that.
			rolled := encoded(before.template(service)) != encoded(after.template(service))
			if rolled != (rolls && name != "data/own.json") {
				t.Errorf("after an edit to %s, %s rolled: %t", name, service, rolled)
			}
		}
		before = after
	}
}

func TestAPortOnLoopbackStaysClosedToOtherPods(t *testing.T) {
	r := renderText(t, web("networks: [back]", "ports: ['127.0.0.1:5432:5432', '1:80']")+
		"  other: {image: i}\nnetworks: {back: }")
	r.expect("NetworkPolicy/web", "'port':80", "!5432")
}

func TestOnlyAWriterOfTheFolderMountsItsMarker(t *testing.T) {
	r := renderText(t, web("volumes: [./a:/a, ./b:/b]")+"  other: {image: i, volumes: [/srv:/srv]}")
	r.expect("Deployment/web", "/shop/not-manifests.txt'", "'readOnly':true,'mountPath':'"+markerMount)
	equal(t, len(r.template("web").Spec.Containers[0].VolumeMounts), 3)
	r.expect("Deployment/other", "!not-manifests")
}

func TestARenamedProjectWaitsForTheWritersOfItsFolder(t *testing.T) {
	for mount, waits := range map[string]bool{"./data:/data": true, "/srv/media:/media": false} {
		source := folder{"compose.yaml": web("volumes: [" + mount + "]")}.source(t)
		old := render(t, source).template("web")
		source.Name = "renamed"
		terms := render(t, source).template("web").Spec.Affinity.PodAntiAffinity
		rivals := terms.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels
		equal(t, labels.SelectorFromSet(rivals).Matches(labels.Set(old.Labels)), waits)
	}
}
