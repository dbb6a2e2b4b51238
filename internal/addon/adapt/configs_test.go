package adapt

import (
	"fmt"
	"testing"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

func TestTheMostSpecificAddonConfigWins(t *testing.T) {
	configs := Configs{Present: []*knarrv1.AddonConfig{
		configOf(t, "team.web.app", "nodeSelector: {a: own}, proxy: {}"),
		configOf(t, "inner", "directory: team/web, namespace: web"),
		configOf(t, "team", "directory: team, namespace: team, serviceAccount: {namespace: team, name: ci}"),
		configOf(t, "default", `nodeSelector: {a: all, b: all}, proxy: {httpProxy: p}, namespace: apps,
			serviceAccount: {namespace: apps, name: ci}`),
	}}
	live.SetOwner(configs.Present[3], "site")
	for path, want := range map[string]string{
		"team/web/app.yaml": "default, team, inner, team.web.app: web team/ci map[a:own b:all] false",
		"team/new.yaml":     "default, team: team team/ci map[a:all b:all] true",
		"teams/new.yaml":    "default: apps apps/ci map[a:all b:all] true",
		"team.yaml":         "default: apps apps/ci map[a:all b:all] true",
		"coredns.yaml":      "default:   map[a:all b:all] true",
		"site.yaml":         "default:   map[a:all b:all] true",
	} {
		s, err := configs.For(NewSubject(source.Name(path), "/here", "/there/server/manifests/"+path))
		got := fmt.Sprint(s.Names(), ": ", s.namespace, " ", s.Account, " ", s.pods.NodeSelector, s.pods.Proxy != nil)
		if err != nil || got != want {
			t.Errorf("%s: got %q, %v, want %q", path, got, err, want)
		}
	}
}

func TestATeamsOwnAddonConfigsHoldNobodyUp(t *testing.T) {
	declare := func(path, name, spec string) []Declaration {
		file := fileOf(t, object("knarr.io/v1", "AddonConfig", "name: "+name, "spec: {"+spec+"}"))
		return Declarations(Subject{source.Name(path), path}, file)
	}
	const account = "serviceAccount: {namespace: a, name: b}"
	backlog := Backlog{
		Declared: append(declare("team/own.yaml", "default", account),
			declare("site.yaml", "team", "directory: team, "+account)...),
		IsApplied: func(string, *source.File) bool { return false },
	}
	team := Subject{"team.own", "team/own.yaml"}
	if err := backlog.Await(Subject{"site", "site.yaml"}); err != nil || backlog.AwaitRights(team) == nil {
		t.Errorf("the administrator's file must go first, but got %v", err)
	}
	backlog.Configs = backlog.Preview()
	if err := backlog.Await(team); err != nil || len(backlog.Configs.Present) != 1 {
		t.Errorf("got %v with %d AddonConfigs", err, len(backlog.Configs.Present))
	}
	live.SetOwner(backlog.Configs.Present[0], team.Name)
	if settings, _ := backlog.Configs.NotFrom(team.Name).For(team); settings.Account.Name == "" {
		t.Error("a file in the directory may change the directory's AddonConfig")
	}
}

func TestATeamWaitsForItsAddonConfigUnderTheDefaultsAccount(t *testing.T) {
	const spec = "directory: team, serviceAccount: {namespace: team, name: ci}"
	file := fileOf(t, object("knarr.io/v1", "AddonConfig", "name: team", "spec: {"+spec+"}"))
	backlog := Backlog{
		Configs: Configs{Present: []*knarrv1.AddonConfig{
			configOf(t, "default", "serviceAccount: {namespace: site, name: admin}"),
		}},
		Declared: Declarations(Subject{"teams", "teams.yaml"}, file),
	}
	if backlog.Await(Subject{"team.app", "team/app.yaml"}) == nil {
		t.Error("the team's file may go ahead as the default's account")
	}

	backlog.Configs.Present = append(backlog.Configs.Present, configOf(t, "team", spec))
	file = fileOf(t, object("knarr.io/v1", "AddonConfig", "name: teams", "spec: {}"))
	backlog.Declared = Declarations(Subject{"team.app", "team/app.yaml"}, file)
	if err := backlog.Await(Subject{"teams", "teams.yaml"}); err != nil {
		t.Errorf("the team holds up another account's file: %v", err)
	}
}
