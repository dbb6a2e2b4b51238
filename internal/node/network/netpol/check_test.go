package netpol

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"knarr/pkg/daemons/config"
)

func TestANodeThatCannotEnforceIsRefused(t *testing.T) {
	ipvsFile := filepath.Join(t.TempDir(), "proxy.yaml")
	if err := os.WriteFile(ipvsFile, []byte("kind: KubeProxyConfiguration\nmode: ipvs\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const works = "exit 0"
	for _, c := range []struct {
		// nft is a shell script, or empty for a host without it.
		nft, wanted string
		agent       config.Agent
	}{
		{nft: works},
		{wanted: "without the nft program"},
		{agent: config.Agent{DisableNPC: true}},
		{nft: "echo no netlink; exit 1", wanted: "no netlink"},
		{nft: `read -r _ family _; test "$family" != bridge`, wanted: "CONFIG_NF_TABLES_BRIDGE"},
		{nft: works, agent: config.Agent{ExtraKubeProxyArgs: []string{"proxy-mode=ipvs"}}, wanted: "ipvs mode"},
		{nft: works, agent: config.Agent{ExtraKubeProxyArgs: []string{"--proxy_mode=ipvs"}}, wanted: "ipvs mode"},
		{nft: works, agent: config.Agent{ExtraKubeProxyArgs: []string{"config=" + ipvsFile}}, wanted: "ipvs mode"},
		{nft: works, agent: config.Agent{ExtraKubeProxyArgs: []string{"proxy-mode=iptables"}}},
		{nft: works, agent: config.Agent{ExtraKubeProxyArgs: []string{"proxy-mode=ipvs"}, DisableKubeProxy: true}},
	} {
		programs := t.TempDir()
		t.Setenv("PATH", programs)
		if c.nft != "" {
			if err := os.WriteFile(filepath.Join(programs, "nft"), []byte("#!/bin/sh\n"+c.nft), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		switch err := Check(t.Context(), &c.agent); {
		case (err == nil) != (c.wanted == ""):
			t.Errorf("nft %q, arguments %v: got %v", c.nft, c.agent.ExtraKubeProxyArgs, err)
		case err != nil && (!strings.Contains(err.Error(), c.wanted) ||
			!strings.Contains(err.Error(), "--disable-network-policy")):
			t.Errorf("got %v, want %q and the flag", err, c.wanted)
		}
	}
}
