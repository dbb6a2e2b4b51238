//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"testing"

	"knarr/test/lab"
)

func TestImageCredentialProvider(t *testing.T) {
	t.Parallel()
	const dir = "/var/lib/rancher/credentialprovider"
	network := lab.New(t)
	host := network.Host("server")
	depot := startRegistry(t, network.Host("depot", lab.NoKnarr()), 5000, true)
	image := depot.push(t, "private:1")
	host.WriteFile(registriesFile, regexp.MustCompile(`.*auth:.*\n`).ReplaceAllString(depot.configFor(host, ""), ""))
	host.WriteFile(dir+"/config.yaml", fmt.Sprintf(`apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers: [{name: vault, apiVersion: credentialprovider.kubelet.k8s.io/v1, matchImages: [%q], defaultCacheDuration: 1m}]`, depot.address))
	assertRefused(t, host.TryRun("knarr", "server"), "credential providers", dir+"/bin")
	host.WriteFile("/opt/login.json",
		fmt.Sprintf(`{"apiVersion": "credentialprovider.kubelet.k8s.io/v1", "kind": "CredentialProviderResponse",
  "cacheKeyType": "Registry", "auth": {%q: {"username": %q, "password": %q}}}`, depot.address, registryUser, registryPassword))
	host.WriteFile("/opt/providers/vault", "#!/bin/sh\ncat /opt/login.json\n")
	host.Run("chmod", "+x", "/opt/providers/vault")
	host.StartServer(lean, "--image-credential-provider-bin-dir=/opt/providers").WaitReady()
	assertEqual(t, "the image", host.RunPod("private", fromRegistry(image)).Exec("cat", "/image-name"), image)
}
