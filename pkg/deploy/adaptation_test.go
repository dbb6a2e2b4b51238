package deploy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/gatewayapi"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	knarrv1 "knarr/pkg/apis/knarr/v1"
	"knarr/pkg/daemons/config"
)

const (
	greeting = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: '${knarr.SITE}'}}"
	teamUser = "system:serviceaccount:default:team"
)

func (r *fixture) configure(name string, spec knarrv1.AddonConfigSpec) *knarrv1.AddonConfig {
	r.revision++
	config := &knarrv1.AddonConfig{Spec: spec}
	config.Name, config.ResourceVersion = name, fmt.Sprint(r.revision)
	r.addonConfigs = append(slices.DeleteFunc(r.addonConfigs, func(c *knarrv1.AddonConfig) bool { return c.Name == name }),
		config)
	return config
}

func (r *fixture) setSite(site string) {
	r.configure("default", knarrv1.AddonConfigSpec{Variables: map[string]string{"SITE": site}})
}

func (r *fixture) limitTeam() *knarrv1.AddonConfig {
	r.stored["/api/v1/namespaces/default/serviceaccounts/team"] = []byte(`{"apiVersion": "v1", "kind": "ServiceAccount"}`)
	return r.configure("team", knarrv1.AddonConfigSpec{
		Directory: "team", ServiceAccount: &knarrv1.ServiceAccountReference{Namespace: "default", Name: "team"},
	})
}

// restart forgets all that is not in the directory or the API.
func (r *fixture) restart() {
	r.tracker = newTracker(r.root, func(string) {})
	r.tracker.update(source.Scan(r.root, nil), nil)
}

// expectHeld makes a pass that must write no object.
func (r *fixture) expectHeld(name string, state k3sv1.State, message string) {
	r.t.Helper()
	status, _ := r.pass(name)
	if status.State != state || !strings.Contains(status.Message, message) || len(r.writers) > 0 {
		r.t.Errorf("%s is %s (%s) after %q, want %s (%s)", name, status.State, status.Message, r.writers, state, message)
	}
}

func (r *fixture) expectValue(name, value string) {
	r.t.Helper()
	status, _ := r.pass(name)
	stored := string(r.stored["/api/v1/namespaces/default/configmaps/a"])
	if status.State != k3sv1.StateReady || !strings.Contains(stored, fmt.Sprintf(`"value":%q`, value)) {
		r.t.Errorf("%s is %s (%s) with %s, want the value %s", name, status.State, status.Message, stored, value)
	}
}

func TestAChangeOfVariablesRollsTheAddon(t *testing.T) {
	r := newFixture(t)
	r.save("app", greeting)
	r.expectValue("app", "${knarr.SITE}")
	r.configure("app", knarrv1.AddonConfigSpec{})
	r.expectHeld("app", k3sv1.StateWaiting, "app.yaml:1 (document 1): the variable SITE has no value")
	r.setSite("oslo")
	r.expectValue("app", "oslo")
	if status, _ := r.pass("app"); len(r.requests) > 0 || status.Adaptation.Configs != "default, app" {
		t.Errorf("a resync sent %v, and reported %+v", r.requests, status.Adaptation)
	}
	r.setSite("bergen")
	r.restart()
	r.expectValue("app", "bergen")
}

func TestNothingIsAppliedAgainWithoutAChange(t *testing.T) {
	r := newFixture(t)
	r.save("plain", objectsYAML("v1", "ConfigMap", "default", 1))
	r.save("app", greeting)
	r.pass("plain")
	r.setSite("oslo")
	r.expect("plain", k3sv1.StateReady, 0)
	r.pass("app")
	r.restart()
	for _, name := range []string{"plain", "app"} {
		before := r.revision
		// Only new content is checked against the API's AddonConfigs.
		status, _ := r.pass(name)
		if status.State != k3sv1.StateReady || r.revision != before || r.sent("/addonconfigs") > 0 {
			t.Errorf("after a restart %s is %s, and sent %v", name, status.State, r.requests)
		}
	}
}

func TestAFileWaitsForAnAddonConfigThatIsOnItsWay(t *testing.T) {
	const declared = "{apiVersion: knarr.io/v1, kind: AddonConfig, metadata: {name: team}, spec: {directory: team, %s}}"
	const account = "serviceAccount: {namespace: default, name: team}"
	for name, test := range map[string]struct {
		prepare func(*fixture)
		message string
	}{
		"in the API": {func(r *fixture) {
			r.limitTeam()
			r.configWatch.present = func() []*knarrv1.AddonConfig { return nil }
		}, "the AddonConfigs have changed"},
		"in a file":        {func(r *fixture) { r.save("site", fmt.Sprintf(declared, account)) }, "the AddonConfig team at"},
		"in a broken file": {func(r *fixture) { r.save("site", fmt.Sprintf(declared, "{")) }, "site.yaml has an AddonConfig"},
		"misspelt": {func(r *fixture) {
			r.save("site", fmt.Sprintf(declared, strings.ToLower(account)))
			r.expectHeld("site", k3sv1.StateFailed, `unknown field "spec.serviceaccount"`)
		}, "the AddonConfig team at"},
		"skipped from another directory": {func(r *fixture) {
			r.save("team/app", greeting)
			r.must(os.WriteFile(filepath.Join(r.root, "team/site.yaml.skip"), nil, 0o600))
			r.save("site", fmt.Sprintf(declared, account))
		}, "a .skip file in another directory"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t)
			test.prepare(r)
			r.save("team/app", greeting)
			r.expectHeld("team.app", k3sv1.StateWaiting, test.message)
		})
	}
}

func TestATeamsDirectoryIsChangedOnlyAsItsAccount(t *testing.T) {
	r := newFixture(t)
	records := cache.NewStore(cache.MetaNamespaceKeyFunc)
	r.must(records.Add(adapt.RecordOf(r.limitTeam()).ConfigMap()))
	r.configWatch.records.Store(&records)
	r.save("team/app", objectsYAML("v1", "ConfigMap", "default", 1))
	status, _ := r.pass("team.app")
	if !slices.Equal(r.writers, []string{"POST " + teamUser}) || status.Adaptation.ServiceAccount != "default/team" {
		t.Errorf("it wrote as %q, and reported %+v", r.writers, status.Adaptation)
	}

	r.addonConfigs, r.disables = nil, []string{"team"}
	r.save("team/new", greeting)
	for range 2 {
		r.expectHeld("team.app", k3sv1.StateWaiting, "its AddonConfig team has been deleted")
		r.expectHeld("team.new", k3sv1.StateWaiting, "kubectl delete configmap -n kube-system addonconfig-team")
		r.restart()
	}
	r.tracker.update(source.Scan(r.root, r.disables), nil)
	r.expectHeld("team.app", k3sv1.StateDisabled, "its AddonConfig team has been deleted")

	r.limitTeam()
	if r.pass("team.app"); !slices.Equal(r.writers, []string{"DELETE " + teamUser}) {
		t.Errorf("it pruned as %q", r.writers)
	}
}

func TestFilesConflictByTheirAdaptedNamespaces(t *testing.T) {
	r := newFixture(t)
	r.addNamespace("shop")
	content := objectsYAML("v1", "ConfigMap", metav1.NamespaceDefault, 1)
	for _, name := range []string{"a", "b", "plain"} {
		r.save(name, content)
	}
	r.configure("a", knarrv1.AddonConfigSpec{Namespace: "shop"})
	r.configure("b", knarrv1.AddonConfigSpec{Namespace: "shop"})
	r.expect("a", k3sv1.StateReady, 3)
	r.expect("plain", k3sv1.StateReady, 2)
	r.expectHeld("b", k3sv1.StateFailed, "(Addon a) declares it too")
	r.restart()
	r.expectHeld("b", k3sv1.StateWaiting, "a.yaml owns it and is yet to be adapted")
}

func TestADeletedAddonConfigDoesNotGiveATeamTheDefaultsAccount(t *testing.T) {
	r := newFixture(t)
	records := cache.NewStore(cache.MetaNamespaceKeyFunc)
	r.must(records.Add(adapt.RecordOf(r.limitTeam()).ConfigMap()))
	r.configWatch.records.Store(&records)
	wide := r.configure("default", knarrv1.AddonConfigSpec{
		ServiceAccount: &knarrv1.ServiceAccountReference{Namespace: "default", Name: "admin"},
	})
	r.refusal = apierrors.NewForbidden(corev1.Resource("configmaps"), "o0", errors.New("no"))
	r.save("team/app", objectsYAML("v1", "ConfigMap", "default", 1))
	r.pass("team.app")
	r.addonConfigs = []*knarrv1.AddonConfig{wide}
	if r.pass("team.app"); !slices.Equal(r.writers, []string{"POST " + teamUser}) {
		t.Errorf("the refused object was tried again as %q", r.writers)
	}
}

func TestATeamCannotKeepAnAdministratorsObjectFromBeingPruned(t *testing.T) {
	content := objectsYAML("v1", "ConfigMap", "default", 1)
	for _, teams := range []string{content, content + "{"} {
		r := newFixture(t)
		r.limitTeam()
		r.save("site", content)
		r.pass("site")
		r.save("team/app", teams)
		r.save("site", greeting)
		r.pass("site")
		r.tracker.stateOf("site").quiet.since = time.Now().Add(-pruneDelay)
		if status, _ := r.pass("site"); r.sent("DELETE") != 1 {
			t.Errorf("beside %q it keeps %v: %s", teams, status.Objects, status.Message)
		}
	}
}

func TestATeamCannotKeepANamespaceFromBeingCreated(t *testing.T) {
	for declarer, creates := range map[string]bool{"team/wide": true, "namespaces": false} {
		r := newFixture(t)
		r.limitTeam()
		r.configure("app", knarrv1.AddonConfigSpec{Namespace: "shop"})
		r.save(declarer, "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")
		r.save("app", objectsYAML("v1", "ConfigMap", "default", 1))
		r.pass("app")
		if slices.Contains(r.requests, "POST /api/v1/namespaces") != creates {
			t.Errorf("while %s declares the Namespace, it sent %v", declarer, r.requests)
		}
	}
}

func TestATeamCannotHoldBackThePackagedCRDs(t *testing.T) {
	for declarer, waits := range map[string]bool{"team/crds": false, "crds": true} {
		r := newFixture(t)
		r.limitTeam()
		r.save(declarer, "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: "+
			gatewayapi.GatewayCRD+"}}")
		keeper := gatewayKeeper{d: r.deployer, control: &config.Control{DisableHelmController: true}}
		// An ended context skips the pause.
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := keeper.awaitOwnCRDs(ctx); (err != nil) != waits {
			t.Errorf("while %s declares the CRD: %v", declarer, err)
		}
	}
}

func TestDependenciesMayBeVariables(t *testing.T) {
	r := newFixture(t)
	r.configure("default", knarrv1.AddonConfigSpec{Variables: map[string]string{"FIRST": "db.yaml", "LAST": "app"}})
	r.save("app", dependent("a", "${knarr.FIRST}"))
	r.save("db", dependent("b", "${knarr.LAST}"))
	r.expectHeld("app", k3sv1.StateWaiting, "it depends on the Addon db, which is not Ready")
	r.expectHeld("db", k3sv1.StateFailed, "cycle, db -> app -> db")
	r.save("db", dependent("b", "${knarr.NONE:-}"))
	for _, name := range []string{"db", "app"} {
		if status, _ := r.pass(name); status.State != k3sv1.StateReady {
			t.Errorf("%s is %s (%s)", name, status.State, status.Message)
		}
	}
}
