package compose

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
)

// wantFault also checks that no error shows the password that tests use.
func wantFault(t *testing.T, files folder, want string) {
	t.Helper()
	source := files.source(t)
	_, err := Render(source)
	got := strings.ReplaceAll(fmt.Sprint(err), source.ManifestsDir+"/shop/", "")
	if !strings.HasPrefix(strings.TrimPrefix(got, "compose.yaml:"), want) || strings.Contains(got, "hunter2") {
		t.Errorf("%.300q:\n got %.400s\nwant %s", files, got, want)
	}
}

func TestFaultsOfAService(t *testing.T) {
	var logged bytes.Buffer
	logrus.SetOutput(&logged)
	t.Cleanup(func() { logrus.SetOutput(os.Stderr) })
	for keys, want := range map[string]string{
		"build: .":     "4: services.web.build: knarr builds no images",
		"environmnt: ": "4: services.web.environmnt: knarr cannot carry",
		"deploy:\n      resources:\n        limits: {pids: 1}": "6: services.web.deploy.resources.limits.pids: Kubernetes",
		"ports:\n    - 80\n    - ${P}":                         "6: services.web.ports.1: the value is not valid",
		"ports: [{target: 80, typo: 1}]":                       "4: services.web.ports.0.typo:",
		"ports: ['[::1]:80:80']":                               "4: services.web.ports: Linux forwards no",
		"ports: ['127.0.0.1::80']":                             "4: services.web.ports: a port on one address",
		"ports: ['80:80', '80:81']":                            "4: services.web.ports: 80/TCP is published twice",
		"ports: ['1-3000:1-3000']":                             "4: the project has more than the limit of 2000 ports",
		"environment:\n    - A: hunter2":                       "4: services.web.environment: it must be",
		"environment: {A: 'x$hunter2'}":                        "4: services.web.environment.A: a $ names a variable",
		"environment: {A: 'hunter2${'}":                        "4: services.web.environment.A: a ${ is not closed",
		"environment: {A: '${B:-${C}}'}":                       "4: services.web.environment.A: the variable C is not set",
		"environment: {A: '${B:?${P}}'}":                       "4: services.web.environment.A: the variable B is required",
		"working_dir: $HOME":                                   "4: services.web.working_dir: the variable HOME is not set",
		"volumes: ['${UNSET}:/a']":                             "4: services.web.volumes.0: the variable UNSET is not set",
		"mem_limit: ${P}":                                      "4: services.web.mem_limit: the value is not valid",
		"healthcheck: {test: a, interval: 5}":                  "4: services.web.healthcheck: the value of interval",
		"command: [sleep, 1]":                                  "4: services.web.command: it must be a string or",
		"user: nobody":                                         "4: services.web.user: Kubernetes cannot look up",
		"devices: [/dev/dri]":                                  "4: services.web.devices: Kubernetes opens",
		"sysctls: {net.ipv4.ip_forward: 1}":                    "4: services.web.sysctls: the kubelet refuses net.ipv4.ip_forward",
		"depends_on: [db]":                                     "4: services.web.depends_on.db: there is no service",
		"depends_on: [web]":                                    "4: services.web.depends_on.web: web and web wait",
		"volumes: [data:/a]":                                   `4: services.web.volumes: "data" is not among`,
		"volumes: [~/a:/a]":                                    "4: services.web.volumes.0: ~ is",
		"volumes: [.:/a]":                                      "4: services.web.volumes: the container could rewrite",
		"volumes: [../other:/a]":                               "4: services.web.volumes: the container could write manifests",
		"volumes: [./up/other:/a]":                             "4: services.web.volumes: the container could write manifests",
		"volumes: [./absent:/a:ro]":                            "4: services.web.volumes: absent does not exist",
		"volumes: [/run/docker.sock:/a:ro]":                    "4: services.web.volumes: there is no Docker",
		"volumes: [{type: bind, source: a, target: /a, bind: {create_host_path: false}}]": "4: services.web.volumes: a does not",
		"volumes: [/a]\n    deploy: {update_config: {order: start-first}}":                "5: services.web.deploy.update_config.order: two",
		"env_file: absent":                                                "4: services.web.env_file: cannot read absent: no such file",
		"env_file: up/outside.env":                                        "4: services.web.env_file: cannot read up/outside.env: it is outside",
		"env_file: bad.env":                                               "bad.env:2: the line is not NAME=value",
		"env_file: open.env":                                              "open.env:1: the line is not NAME=value",
		"env_file: dollar.env":                                            "dollar.env:2: a $ names a variable",
		"extends: web":                                                    "4: extends: the services extend each other",
		"image: twice":                                                    `4: the key "image" is already on line 3`,
		"networks: [n]\nnetworks:\n  n: {ipam: {}}":                       "6: networks.n.ipam: pods get",
		"networks: [n]\nnetworks:\n  n: {driver: macvlan}":                "6: networks.n.driver: only",
		"secrets: [s]\nsecrets: {s: {file: ../outside.env}}":              "5: secrets.s.file: cannot read",
		"extends: {file: 'https://example.test/a.yaml', service: a}":      "4: this names a remote file",
		"tty: true\ninclude: ['oci://example.test/a']":                    "5: this names a remote file",
		"tty: true\ninclude: [compose.yaml]":                              "5: include: the files include each other",
		"tty: true\njobs: {}":                                             "5: jobs: knarr knows no such top-level key",
		"tty: true\nname: kube-system":                                    "5: name: the namespace kube-system cannot",
		"tty: true\nx-knarr: {strategy: pod}":                             "5: x-knarr.strategy: it must be",
		"tty: true\nx-knarr: {stratgy: pod}":                              "5: x-knarr.stratgy: there is no such setting",
		"tty: true\n  Web: {image: i}":                                    "2: services.web: in Kubernetes it has the same name",
		"pid: host\n  a: {image: i}\nx-knarr: {strategy: single-pod}":     "4: services.web.pid: it shares a pod",
		"ports: ['80:80']\n  x: {image: i, ports: ['80:81']}":             "5: services.x.ports: web publishes 80/TCP too",
		"depends_on: {a: {condition: service_healthy}}\n  a: {image: i}":  "4: services.web.depends_on.a: a has no healthcheck",
		"ports: [80]\n    networks: [n]\nnetworks: {n: {internal: true}}": "4: services.web.ports: Docker publishes no",
	} {
		wantFault(t, folder{
			"compose.yaml": web(keys), ".env": "P=hunter2", "up": "-> ..", "../outside.env": "A=hunter2",
			"bad.env": "A=1\nhunter2!=1", "open.env": "A='hunter2\nB=1\n", "dollar.env": "A=1\nB=x$hunter2",
		}, want)
	}
	equal(t, logged.String(), "")
}

func TestAllFaultsAreReportedInTheirOwnFiles(t *testing.T) {
	wantFault(t, folder{
		"compose.yaml": web("extends: {file: base.yaml, service: b}", "ulimits: {}"),
		"base.yaml":    "services:\n  a: {build: .}\n  b:\n    cpuset: '1'", "override.yaml": "\nservices: {web: {gpus: all}}",
	}, "base.yaml:4: services.b.cpuset: Kubernetes has no such limit: use cpus, or deploy.resources\n"+
		"compose.yaml:5: services.web.ulimits: Kubernetes cannot set this for one container: remove it\noverride.yaml:2:")
}

func TestLimits(t *testing.T) {
	aliases, variables, many := "x-0: &a0 [x]\n", "V0=xxxxxxxx\n", "services:\n"
	for i := range 25 {
		aliases += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
		variables += fmt.Sprintf("V%d=$V%d$V%[2]d$V%[2]d\n", i+1, i)
	}
	for i := range maxServices + 1 {
		many += fmt.Sprintf("  s%03d: {image: i}\n", i)
	}
	for want, files := range map[string]folder{
		"limit of 32 MiB":   {"compose.yaml": aliases + web("command: *a25")},
		"larger than the l": {"compose.yaml": web(), ".env": variables},
		"project is larger": {"compose.yaml": web("command: a" + strings.Repeat("${A:-}", 50_000))},
		"limit of 32 level": {"compose.yaml": web("command: &a [*a]")},
		"deeper than the l": {"compose.yaml": web("labels: &a {<<: *a}")},
		"limit of 1 MiB":    {"compose.yaml": web("#" + strings.Repeat("x", maxFileBytes))},
		"200 services":      {"compose.yaml": many},
		"1000 entries":      {"compose.yaml": web("cap_add: [" + strings.Repeat("a,", maxEntries+1) + "]")},
	} {
		if _, err := Render(files.source(t)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %.300v, want %q", err, want)
		}
	}
}

// Any value under any known key gives objects or a fault with a line, and the same ones each time.
func TestRandomValues(t *testing.T) {
	values := []string{
		"null", "''", "a", "web", "0", "-1", "1.5", "true", "99999999999", "[]", "[null]", "[1]", "[a]", "[[a]]", "[{}]", "{}",
		"{a: null}", "{a: b}", "{a: {}}", "'1:2'", "['/a:/b']", "service:db", "!reset null", "!override [a]", "10s", "db",
	}
	random := rand.New(rand.NewSource(1))
	source := folder{"compose.yaml": "", "override.yaml": ""}.source(t)
	paths := slices.Sorted(maps.Keys(knownKeys(services)))
	for range 600 {
		var texts []string
		for _, file := range source.Paths {
			value, keys := values[random.Intn(len(values))], strings.Split(paths[random.Intn(len(paths))], ".")
			for i := len(keys) - 1; i > 0; i-- {
				switch keys[i] {
				case "[]":
					more := []string{"", "type: bind, target: /t, ", "target: 1, "}[random.Intn(3)]
					value = "[" + strings.Replace(value, "{", "{"+more, 1) + "]"
				default:
					value = "{" + strings.ReplaceAll(keys[i], "*", "db") + ": " + value + "}"
				}
			}
			texts = append(texts, web(keys[0]+": "+value)+"  db: {image: i}")
			if err := os.WriteFile(file, []byte(texts[len(texts)-1]), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		first, err := Render(source)
		second, again := Render(source)
		if encoded(first) != encoded(second) || fmt.Sprint(err) != fmt.Sprint(again) ||
			(err == nil) == (len(first.Objects) == 0) || strings.Contains(fmt.Sprint(err), ":0:") {
			t.Fatalf("%q: got %v and then %v", texts, err, again)
		}
	}
}

func TestFilesThatAContainerCanWriteAreNotRead(t *testing.T) {
	for keys, want := range map[string]string{
		"env_file: data/a.env": "5: services.web.env_file: a container could rewrite data/a.env",
		"env_file: link":       "5: services.web.env_file: a container could rewrite link",
		"secrets: [s]\nsecrets: {s: {file: data/back}}": "6: secrets.s.file: a container could rewrite data/back",
	} {
		wantFault(t, folder{
			"compose.yaml": web("volumes: [./data:/data]", keys), ".env": "P=hunter2",
			"data/a.env": "A=$P", "link": "-> data/a.env", "data/back": "-> ../.env",
		}, want)
	}
}
