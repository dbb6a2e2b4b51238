// Package encryption turns the vault's keys into the apiserver's configuration
// for Secrets, and takes a new key through its stages on all servers.
package encryption

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"

	"knarr/internal/store/vault"
)

// Config returns the file for the apiserver, which writes with the first provider.
func Config(state vault.Encryption) []byte {
	var providers []apiserverv1.ProviderConfiguration
	for _, key := range state.Keys {
		keys := []apiserverv1.Key{{Name: key.Name, Secret: base64.StdEncoding.EncodeToString(key.Secret)}}
		provider := apiserverv1.ProviderConfiguration{Secretbox: &apiserverv1.SecretboxConfiguration{Keys: keys}}
		if key.Provider == "aescbc" {
			provider = apiserverv1.ProviderConfiguration{AESCBC: &apiserverv1.AESConfiguration{Keys: keys}}
		}
		providers = append(providers, provider)
	}
	providers = append(providers, apiserverv1.ProviderConfiguration{Identity: &apiserverv1.IdentityConfiguration{}})
	if state.Stage == vault.StagePrepare {
		providers = slices.Concat(providers[1:], providers[:1])
	}
	apiVersion := apiserverv1.SchemeGroupVersion.String()
	text, _ := json.Marshal(apiserverv1.EncryptionConfiguration{ // it is plain data
		TypeMeta:  metav1.TypeMeta{APIVersion: apiVersion, Kind: "EncryptionConfiguration"},
		Resources: []apiserverv1.ResourceConfiguration{{Resources: []string{"secrets"}, Providers: providers}},
	})
	return text
}

// hash is how the apiserver names a configuration.
func hash(state vault.Encryption) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(Config(state)))
}

// Lagging lists the servers whose apiservers do not have the present configuration.
func Lagging(state vault.Encryption, servers []string) []string {
	wanted := hash(state)
	return slices.DeleteFunc(slices.Clone(servers), func(server string) bool { return state.Loaded[server] == wanted })
}
