package upstream

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnAuthorizationFileNeedsNodeAndRBAC(t *testing.T) {
	for authorizers, want := range map[string]string{
		"[{type: RBAC, name: a}, {type: Node, name: b}]": "<nil>",
		"[{type: RBAC, name: a}]":                        "authz.yaml must list an authorizer of type Node",
		"[{type: Node, name: a}]":                        "authz.yaml must list an authorizer of type RBAC",
		"[":                                              "authz.yaml: ",
	} {
		file := filepath.Join(t.TempDir(), "authz.yaml")
		content := "\ufeffapiVersion: apiserver.config.k8s.io/v1\r\n" +
			"kind: AuthorizationConfiguration\r\nauthorizers: " + authorizers
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := NewAPIServer([]string{"--authorization-config=" + file}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %s", authorizers, err, want)
		}
	}
}
