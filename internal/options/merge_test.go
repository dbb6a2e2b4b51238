package options

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/quick"
)

func TestStrongestSourceWins(t *testing.T) {
	sources := []string{"k3s", "knarr", "file", "early", "late", "flag"}
	for present := range 1 << len(sources) {
		s := scenario{file: "#", files: map[string]string{}, env: map[string]string{}}
		want := ""
		for i, source := range sources {
			if present&(1<<i) == 0 {
				continue
			}
			want = source
			switch source {
			case "k3s", "knarr":
				s.env[strings.ToUpper(source)+"_NODE_NAME"] = source
			case "file":
				s.file = "node-name: file"
			case "flag":
				s.args = words("--node-name flag")
			default:
				s.files["config.yaml.d/"+source+".yaml"] = "node-name: " + source
			}
		}
		if got := s.mustRun(t).cfg.Node.AgentConfig.NodeName; got != want {
			t.Errorf("sources %06b: got %q, want %q", present, got, want)
		}
	}
}

func TestListsMergeLikeTheModel(t *testing.T) {
	merges := func(steps [6]uint8) bool {
		s := scenario{file: "#", files: map[string]string{}, args: words("--kubelet-arg --last")}
		var want []string
		for i, step := range steps {
			key, entries := "kubelet-arg+", []string{}
			if step%3 == 0 {
				key, want = "kubelet-arg", nil
			}
			for j := range int(step / 3 % 3) {
				entries = append(entries, fmt.Sprintf("f%d=%d, x", i, j))
			}
			want = append(want, entries...)
			value, _ := json.Marshal(entries)
			s.files[fmt.Sprintf("config.yaml.d/%d.yaml", i)] = key + ": " + string(value)
		}
		return slices.Equal(s.mustRun(t).cfg.Node.AgentConfig.ExtraKubeletArgs, append(want, "--last"))
	}
	if err := quick.Check(merges, seeded(100)); err != nil {
		t.Error(err)
	}
}

func TestTokenFileBeatsToken(t *testing.T) {
	s := scenario{
		file:  "token-file: token",
		files: map[string]string{"token": "\xff\xfea\x00b\x00\r\x00\n\x00"},
		args:  words("-t other"),
	}
	if got := s.mustRun(t).cfg.Control.Token; got != "ab" {
		t.Errorf("got %q", got)
	}
}

func TestConfigVariableBeatsTheFlag(t *testing.T) {
	result := scenario{
		file: "node-name: flag", files: map[string]string{"other.yaml": "node-name: variable"},
		env: map[string]string{"K3S_CONFIG_FILE": "other.yaml"},
	}.mustRun(t)
	got := result.cfg.Node.AgentConfig.NodeName
	if got != "variable" || !strings.Contains(result.stderr, "--config: ignored, as $K3S_CONFIG_FILE is set") {
		t.Errorf("got %q, with %q", got, result.stderr)
	}
}

func TestListUnderTwoNames(t *testing.T) {
	got := scenario{args: words("-i 192.0.2.1 --node-ip 2001:db8::1")}.mustRun(t).cfg.Node.AgentConfig.NodeIPs
	if fmt.Sprint(got) != "[192.0.2.1 2001:db8::1]" {
		t.Errorf("got %v", got)
	}
}

func TestOverride(t *testing.T) {
	aws := map[string]string{"AWS_ACCESS_KEY_ID": "aws-id", "AWS_SECRET_ACCESS_KEY": "aws-key"}
	for name, test := range map[string]struct {
		flags Flags
		want  string
	}{
		"no flags":           {nil, "own,own,,"},
		"a flag wins":        {Flags{"etcd-s3-bucket": "other"}, "own,other,,"},
		"a token's file":     {Flags{"token": "other", "token-file": "token"}, "from-file,own,,"},
		"S3 takes AWS's key": {Flags{"etcd-s3": "true"}, "own,own,aws-id,aws-key"},
		"keys are not mixed": {Flags{"etcd-s3": "true", "etcd-s3-access-key": "id"}, "own,own,id,"},
		"a bad value": {Flags{"etcd-s3-retention": "x"},
			`--etcd-s3-retention: "x" is not a whole number from 0 to 10000`},
	} {
		t.Run(name, func(t *testing.T) {
			s := scenario{file: "token: own\netcd-s3-bucket: own", files: map[string]string{"token": "from-file"}, env: aws}
			cfg := s.mustRun(t).cfg
			err := cfg.Override(test.flags)
			s3 := cfg.Control.Snapshots.S3
			got := strings.Join([]string{cfg.Control.Token, s3.Bucket, s3.AccessKey, s3.SecretKey}, ",")
			if err != nil {
				got = err.Error()
			}
			wantText(t, got, test.want)
		})
	}
}

func TestTakeReplacesOnlyClusterWideOptions(t *testing.T) {
	for name, test := range map[string]struct {
		values Shared
		want   string
	}{
		"defaults":          {nil, "10.43.0.10 false own"},
		"derived fields":    {Shared{"service-cidr": {"10.9.0.0/16"}, "disable": {"coredns"}}, "10.9.0.10 true own"},
		"a newer option":    {Shared{"yet-to-come": {"1"}}, "10.43.0.10 false own"},
		"a newer value":     {Shared{"flannel-backend": {"new"}}, "upgrade this server"},
		"a clash with ours": {Shared{"cluster-cidr": {"192.0.2.0/24"}}, "from the cluster, node-ip 192.0.2.1 is inside"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := scenario{
				file: "service-cidr: 10.8.0.0/16\ndisable: coredns\nnode-name: own\nnode-ip: 192.0.2.1",
			}.mustRun(t).cfg
			err := cfg.Take(test.values)
			got := fmt.Sprintf("%s %t %s", cfg.Control.ClusterDNS, cfg.Control.NoCoreDNS, cfg.Node.AgentConfig.NodeName)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, test.want) {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}
