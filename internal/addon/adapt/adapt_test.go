package adapt

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// objects is a cluster in which no account may read a Secret, and only "admin" is an administrator.
type objects map[string]map[string]any

func (o objects) Read(_ context.Context, as live.Account, ref k3sv1.ObjectReference) (*live.Object, error) {
	data, found := o[ref.String()]
	switch {
	case as.Name != "" && ref.Kind == "Secret":
		return nil, apierrors.NewForbidden(corev1.Resource("secrets"), ref.Name, errors.New("no"))
	case !found:
		return nil, nil
	}
	return &live.Object{Object: map[string]any{"data": data, "metadata": map[string]any{"uid": ref.Name}}}, nil
}

func (objects) IsAdmin(_ context.Context, account live.Account) (bool, error) {
	return account.Name == "admin", nil
}

func someObjects(password string) objects {
	return objects{
		"ConfigMap site/vars":       {"SITE": "overruled", "N": "3\n"},
		"Secret site/vars":          {"PW": base64.StdEncoding.EncodeToString([]byte(password))},
		"ServiceAccount site/team":  {},
		"ServiceAccount site/admin": {},
	}
}

const sources = `variables: {SITE: oslo, FLAG: "true", EMPTY: "", ODD: "a: $(b)\n- c"}, variablesFrom: [
  {kind: ConfigMap, namespace: site, name: vars}, {kind: Secret, namespace: site, name: vars},
  {kind: ConfigMap, namespace: site, name: absent, optional: true}]`

func configOf(t *testing.T, name, spec string) *knarrv1.AddonConfig {
	t.Helper()
	config := &knarrv1.AddonConfig{}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &config.Spec); err != nil {
		t.Fatal(err)
	}
	config.Name = name
	return config
}

func fileOf(t *testing.T, documents ...string) *source.File {
	t.Helper()
	parsed, err := source.Parse("app.yaml", []byte(strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	return &source.File{Objects: parsed}
}

func adaptWith(t *testing.T, cluster objects, config *knarrv1.AddonConfig, file *source.File) (Result, error) {
	t.Helper()
	settings, err := Configs{Present: []*knarrv1.AddonConfig{config}}.For(Subject{"app", "app.yaml"})
	if err != nil {
		t.Fatal(err)
	}
	return Site{Cluster: cluster, NoProxy: []string{".svc"}}.Adapt(t.Context(), settings, file)
}

func object(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, %s}", apiVersion, kind, metadata, rest)
}

func configMap(value string) string {
	return object("v1", "ConfigMap", "name: a", "data: {v: '"+value+"'}")
}

func deployment(spec, pod string) string {
	return object("apps/v1", "Deployment", "name: a", "spec: {template: {spec: {"+pod+"}}, "+spec+"}")
}

func chart(spec string) string {
	return object("helm.cattle.io/v1", "HelmChart", "name: a, namespace: charts", "spec: {"+spec+"}")
}

func TestAdapt(t *testing.T) {
	const team = sources + ", serviceAccount: {namespace: site, name: team}"
	for _, test := range []struct {
		name, spec string
		documents  []string
		// want is part of the objects' JSON, or of the error after "waits: " or "fails: ".
		want string
	}{
		{"text", sources, []string{configMap("${knarr.SITE}-${knarr.FLAG}")}, `"v":"oslo-true"`},
		{"text that looks like a number", sources, []string{configMap("${knarr.N}")}, `"v":"3\n"`},
		{"defaults", sources, []string{configMap("${knarr.X:-a b}${knarr.EMPTY:-c}${knarr.SITE:-d}${knarr.X:-}")},
			`"v":"a bcoslo"`},
		{"shell text", sources, []string{configMap("${HOME} $SITE ${SITE} $(SITE) $$ $${knarr.SITE}")},
			`"v":"${HOME} $SITE ${SITE} $(SITE) $$ ${knarr.SITE}"`},
		{"typed fields", sources, []string{deployment("replicas: '${knarr.N}', paused: '${knarr.FLAG}'", "")},
			`"paused":true,"replicas":3`},
		{"ports", sources, []string{object("v1", "Service", "name: a",
			"spec: {ports: [{targetPort: '${knarr.N}'}, {targetPort: '${knarr.SITE}'}]}")},
			`[{"targetPort":3},{"targetPort":"oslo"}]`},
		{"custom resource", sources, []string{object("a.test/v1", "A", "name: '${knarr.SITE}'",
			"spec: ['${knarr.X|number:-1.5}', '${knarr.FLAG|boolean}', '${knarr.FLAG}', 9007199254740993]")},
			`{"name":"oslo"},"spec":[1.5,true,"true",9007199254740993]`},
		{"the kubelet's expansion", sources, []string{deployment("",
			"containers: [{args: ['$(A) ${knarr.ODD}'], env: [{name: A, value: '${knarr.ODD}'}]}]")},
			`"args":["$(A) a: $$(b)\n- c"],"env":[{"name":"A","value":"a: $$(b)\n- c"}]`},
		{"a chart's values", sources, []string{chart(`valuesContent: "a: ${knarr.FLAG}\nb: ${knarr.N|number}"`)},
			`"valuesContent":"a: \"true\"\nb: 3\n"`},
		{"a chart's secret values", sources, []string{chart("valuesSecrets: [{name: s, keys: [k]}]"),
			object("v1", "Secret", "name: s, namespace: charts", "stringData: {k: 'a: ${knarr.PW}'}")},
			`"k":"a: 'x: hunter2'\n"`},

		{"missing", sources, []string{configMap("${knarr.A} ${knarr.B} ${knarr.A}")},
			"waits: app.yaml:1 (document 1): the variables A, B have no value"},
		{"missing source", "variablesFrom: [{kind: Secret, namespace: a, name: b}]", []string{configMap("${knarr.A:-x}")},
			"waits: app.yaml:1 (document 1): the variable A may be in Secret a/b, which does not exist"},
		{"source that is not needed", "variablesFrom: [{kind: Secret, namespace: a, name: b}]",
			[]string{configMap("x")}, `"v":"x"`},
		{"no number", sources, []string{deployment("replicas: '${knarr.SITE}'", "")},
			`fails: app.yaml:1 (document 1): Deployment a: spec.replicas: the variable SITE must be a number, but is "oslo"`},
		{"malformed", sources, []string{configMap("${knarr.A B}")}, "data.v: write a variable as"},
		{"in a key", sources, []string{object("v1", "ConfigMap", "name: a", "data: {'${knarr.SITE}': a}")}, "not in a key"},
		{"in base64", sources, []string{object("v1", "Secret", "name: a", "data: {a: '${knarr.PW}'}")}, "under stringData"},
		{"secret in an annotation", sources,
			[]string{object("v1", "ConfigMap", "name: a, annotations: {a: '${knarr.PW}'}", "")}, "PW comes from a Secret"},
		{"secret in a chart", sources, []string{chart("set: {a: '${knarr.PW}'}")}, "list that under valuesSecrets"},
		{"secret number", sources, []string{deployment("replicas: '${knarr.PW}'", "")}, "can only be text"},
		{"too much", "variables: {A: " + strings.Repeat("a", 1<<20) + "}",
			[]string{configMap(strings.Repeat("${knarr.A}", 17))}, "the limit of 16 MiB"},

		{"a team and a ConfigMap", team, []string{configMap("${knarr.N}")}, `"v":"3\n"`},
		{"a team and a Secret", team, []string{configMap("${knarr.PW}")}, "the ServiceAccount site/team may not read"},
		{"a team and a chart", team, []string{chart("")}, "cluster-admin, which the ServiceAccount site/team lacks"},
		{"an administrator and a chart", "serviceAccount: {namespace: site, name: admin}", []string{chart("")},
			"HelmChart"},
		{"missing account", "serviceAccount: {namespace: a, name: b}", []string{configMap("")},
			"waits: it is applied as the ServiceAccount a/b, which does not exist"},

		{"proxy", "proxy: {httpsProxy: 'http://p', noProxy: [.lan]}",
			[]string{deployment("", "containers: [{}]"), object("v1", "Service", "name: db", "")},
			`{"name":"no_proxy","value":".lan,.svc,db"}`},
		{"restarts", "restartOnChange: true", []string{deployment("", "")}, `{"knarr.io/restart-on-change":"true"}`},
		{"a chart's pods", "nodeSelector: {a: b}", []string{chart("valuesContent: 'a: b'")},
			`{"knarr.io/pod-settings":"{\"nodeSelector\":{\"a\":\"b\"}}"}`},
		{"a chart's namespace", "namespace: shop", []string{chart("authSecret: {name: s}"),
			object("v1", "Secret", "name: s, namespace: charts", "")},
			`"namespace":"charts"},"spec":{"authSecret":{"name":"s"},"createNamespace":true,"targetNamespace":"shop"}}` +
				`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s","namespace":"charts"}}`},
		{"subjects", "namespace: shop", []string{object("v1", "ServiceAccount", "name: a, namespace: old", ""),
			object("rbac.authorization.k8s.io/v1", "RoleBinding", "name: a, namespace: kube-system",
				"subjects: [{kind: ServiceAccount, name: a, namespace: old}, {kind: ServiceAccount, name: b, namespace: x}]")},
			`"namespace":"kube-system"},"subjects":[{"kind":"ServiceAccount","name":"a","namespace":"shop"},` +
				`{"kind":"ServiceAccount","name":"b","namespace":"x"}]`},
		{"webhooks", "namespace: shop", []string{object("v1", "Service", "name: a, namespace: old", ""),
			object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "name: a",
				"webhooks: [{clientConfig: {service: {name: a, namespace: old}}}]")},
			`"service":{"name":"a","namespace":"shop"}`},
		{"two become one", "namespace: shop",
			[]string{configMap(""), object("v1", "ConfigMap", "name: a, namespace: b", "")},
			"makes it the same object as the one at app.yaml:1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			result, err := adaptWith(t, someObjects("x: hunter2"), configOf(t, "default", test.spec),
				fileOf(t, test.documents...))
			got := ""
			for _, adapted := range result.File.Objects {
				got += string(adapted.JSON)
			}
			if refusal, ok := errors.AsType[*Error](err); ok {
				got = map[bool]string{true: "waits: ", false: "fails: "}[refusal.Waits] + err.Error()
			}
			if !strings.Contains(got, test.want) || err != nil && strings.Contains(got, "hunter2") {
				t.Errorf("got %.500s (%v), want %s", got, err, test.want)
			}
		})
	}
}

func TestAFileThatNoSettingTouchesStaysAsItIs(t *testing.T) {
	file := fileOf(t, configMap("${HOME}"), deployment("replicas: 1", "containers: [{image: quay.io/a}]"))
	config := configOf(t, "default", sources+", registryRewrites: [{from: docker.io, to: a.test}]")
	result, err := adaptWith(t, someObjects(""), config, file)
	if err != nil || result.File != file || result.Checksum != "" || len(result.Inputs) > 0 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestAVacatedNamespaceGivesItsLabelsToTheNewOne(t *testing.T) {
	file := fileOf(t, object("v1", "Namespace", "name: old, labels: {a: b}", ""),
		object("v1", "Namespace", "name: spare", ""),
		object("v1", "ConfigMap", "name: a, namespace: old", ""))
	result, err := adaptWith(t, nil, configOf(t, "app", "namespace: shop"), file)
	if got := result.File.Objects; err != nil || len(got) != 2 || got[0].Name != "spare" || got[1].Namespace != "shop" ||
		result.Namespace != "shop" || result.NamespaceLabels["a"] != "b" || file.Objects[2].Namespace != "old" {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestAnyValueStaysText(t *testing.T) {
	random := rand.New(rand.NewPCG(24, 1))
	parts := []string{"\n", "\r\n", ": ", "- ", "'", `"`, `\`, "{", "}", "#", "---", "&a", "*a", "true", "1", " ", "é",
		"${knarr.A}", "$", "null", "|"}
	file := fileOf(t, configMap("${knarr.A}"), chart("valuesContent: 'v: ${knarr.A}'"))
	for range 500 {
		text := ""
		for range random.IntN(6) {
			text += parts[random.IntN(len(parts))]
		}
		config := configOf(t, "app", "")
		config.Spec.Variables = map[string]string{"A": text}
		result, err := adaptWith(t, nil, config, file)
		var got struct {
			Data map[string]string
			Spec struct{ ValuesContent string }
		}
		for _, adapted := range result.File.Objects {
			err = errors.Join(err, json.Unmarshal(adapted.JSON, &got))
		}
		values, valuesErr := parseValues(got.Spec.ValuesContent)
		if err != nil || valuesErr != nil || got.Data["v"] != text || len(values) != 1 || len(values[0]) != 1 ||
			values[0]["v"] != text {
			t.Fatalf("%q became %+v: %v, %v", text, got, err, valuesErr)
		}
	}
}

func TestSecretValuesAreConcealedButCount(t *testing.T) {
	file := fileOf(t, configMap("${knarr.SITE}:${knarr.PW}"))
	checksums := map[string]bool{}
	for _, test := range []struct{ site, password string }{{"oslo", "a\"b\nhunter2"}, {"oslo", "other"}, {"rome", "other"}} {
		config := configOf(t, "app", strings.Replace(sources, "oslo", test.site, 1))
		result, err := adaptWith(t, someObjects(test.password), config, file)
		concealed := string(result.Concealed[file.Objects[0].Key()])
		if err != nil || !strings.Contains(concealed, `"v":"(hidden)"`) || checksums[result.Checksum] {
			t.Errorf("%+v: got %s and the checksum %s, %v", test, concealed, result.Checksum, err)
		}
		checksums[result.Checksum] = true
		message := fmt.Sprintf("%q %[1]s %s", test.password, base64.StdEncoding.EncodeToString([]byte(test.password)))
		if got := Redact(message, result.Secrets); got != `"(hidden)" (hidden) (hidden)` {
			t.Errorf("%s became %s", message, got)
		}
	}
}

func TestATeamReadsOnlyItsOwnFiles(t *testing.T) {
	root, elsewhere := t.TempDir(), t.TempDir()
	team := filepath.Join(elsewhere, "team")
	err := errors.Join(os.Mkdir(team, 0o700), os.Symlink(team, filepath.Join(root, "team")),
		os.WriteFile(filepath.Join(team, "own.yaml"), []byte(configMap("")), 0o600),
		os.WriteFile(filepath.Join(elsewhere, "private.yaml"), []byte(configMap("private")), 0o600),
		os.Symlink("../private.yaml", filepath.Join(team, "link.yaml")))
	if err != nil {
		t.Fatal(err)
	}
	configs := Configs{Present: []*knarrv1.AddonConfig{
		configOf(t, "team", "directory: team/, serviceAccount: {namespace: site, name: team}"),
	}}
	files := source.Scan(root, nil).Files
	for name, isRefused := range map[string]bool{"team.own": false, "team.link": true} {
		settings, _ := configs.For(NewSubject(name, root, files[name].Path))
		_, err := Site{Cluster: someObjects(""), Root: root}.Adapt(t.Context(), settings, files[name])
		if strings.Contains(fmt.Sprint(err), "may read only its own files") != isRefused || err != nil && !isRefused {
			t.Errorf("%s: got %v", name, err)
		}
	}

	// What was read through the link must not pass once the link leads to a file of the team's.
	link := filepath.Join(team, "link.yaml")
	if err := errors.Join(os.Remove(link), os.Symlink("own.yaml", link)); err != nil {
		t.Fatal(err)
	}
	settings, _ := configs.For(NewSubject("team.link", root, files["team.link"].Path))
	_, err = Site{Cluster: someObjects(""), Root: root}.Adapt(t.Context(), settings, files["team.link"])
	if !strings.Contains(fmt.Sprint(err), "has changed since it was read") {
		t.Errorf("after the link was swapped: %v", err)
	}
}

func TestStamp(t *testing.T) {
	workload := fileOf(t, strings.Replace(deployment("", `volumes: [{configMap: {name: files}},
		{projected: {sources: [{secret: {name: extra, optional: true}}]}}],
		containers: [{env: [{name: A, valueFrom: {secretKeyRef: {name: login, key: a}}}]}]`),
		"name: a", "name: a, annotations: {"+RestartAnnotation+": 'true'}", 1)).Objects[0]
	stampAfter := func(change func(objects)) string {
		cluster := objects{"ConfigMap default/files": {"a": "1"}, "Secret default/login": {"a": "1", "b": "1"}}
		change(cluster)
		stamp, inputs, err := Stamp(t.Context(), cluster, live.Account{}, &workload)
		if err != nil || len(inputs) != 3 {
			t.Fatalf("read %v, %v", inputs, err)
		}
		return stamp
	}
	first := stampAfter(func(objects) {})
	for name, change := range map[string]func(objects){
		"a mounted key":      func(o objects) { o["ConfigMap default/files"]["b"] = "" },
		"a variable":         func(o objects) { o["Secret default/login"]["a"] = "2" },
		"an optional Secret": func(o objects) { o["Secret default/extra"] = nil },
	} {
		if stamp := stampAfter(change); stamp == first || stamp == "" {
			t.Errorf("after a change of %s, %q became %q", name, first, stamp)
		}
	}
	if stamp := stampAfter(func(o objects) { o["Secret default/login"]["b"] = "2" }); stamp != first {
		t.Error("a key that no pod uses changed the stamp")
	}
	if stamp := stampAfter(func(o objects) { delete(o, "ConfigMap default/files") }); stamp != "" {
		t.Errorf("pods that cannot start got the stamp %q", stamp)
	}
}

func TestWithoutVariables(t *testing.T) {
	got := string(WithoutVariables(fileOf(t, deployment("replicas: '${knarr.N}', x: '${HOME}'", "")).Objects[0]))
	if !strings.Contains(got, `"replicas":null`) || !strings.Contains(got, "${HOME}") {
		t.Errorf("got %s", got)
	}
}
