package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containernetworking/cni/pkg/skel"
)

func TestOnlyPodsThatMayAskForNetworksNeedTheNodeProcess(t *testing.T) {
	const result = `{"cniVersion":"1.0.0","ips":[{"address":"10.42.0.9/24"}]}`
	const passed = `,"runtimeConfig":{"io.kubernetes.cri.pod-annotations":{%s}}`
	for runtimeConfig, starts := range map[string]bool{
		fmt.Sprintf(passed, `"other":"x"`):                       true,
		fmt.Sprintf(passed, `"k8s.v1.cni.cncf.io/networks":" "`): true,
		fmt.Sprintf(passed, `"k8s.v1.cni.cncf.io/networks":"a"`): false,
		"": false,
	} {
		var out strings.Builder
		p := plugin{socket: filepath.Join(t.TempDir(), "absent"), out: &out}
		args := &skel.CmdArgs{StdinData: []byte(`{"prevResult":` + result + runtimeConfig + "}")}
		err := p.add(args)
		if starts && (err != nil || out.String() != result) ||
			!starts && (!strings.Contains(fmt.Sprint(err), "is not running") || out.Len() > 0) {
			t.Errorf("%s: got %q, %v", runtimeConfig, out.String(), err)
		}
		if err := p.del(args); err != nil {
			t.Errorf("%s: the removal fails: %v", runtimeConfig, err)
		}
	}
}
