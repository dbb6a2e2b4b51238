package upstream

import (
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestUpstreamStartsControllersAsBefore fails when a new Kubernetes changes a function that this package stands in for
// or relies on. Read the change, follow it in the file named, and then update the digest.
func TestUpstreamStartsControllersAsBefore(t *testing.T) {
	root, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/kubernetes").Output()
	if err != nil {
		t.Fatal(err)
	}
	const app = "cmd/kube-controller-manager/app/"
	for _, test := range []struct{ file, function, digest, ours string }{
		{app + "controllermanager.go", "Run", "8193a27b", "controllers_run.go"},
		{app + "controllermanager.go", "createClientBuilders", "8df9e3c4", "controllers_run.go"},
		{app + "controllermanager.go", "CreateControllerContext", "055a012a", "controllers_run.go"},
		{app + "controller_descriptor.go", "NewControllerDescriptors", "d6886daf", "controllers_triggers.go"},
		{app + "service_accounts.go", "newServiceAccountTokenController", "e939c6aa", "controllers_own.go"},
		{app + "validatingadmissionpolicystatus.go", "newValidatingAdmissionPolicyStatusController", "bca728fd", "controllers_own.go"},
		{"cmd/kube-scheduler/app/server.go", "Setup", "76099f7b", "scheduler.go"},
		{"pkg/controlplane/apiserver/config.go", "BuildGenericConfig", "218887e2", "informers_shared.go"},
	} {
		files := token.NewFileSet()
		parsed, err := parser.ParseFile(files, filepath.Join(strings.TrimSpace(string(root)), test.file), nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		digest := sha256.New()
		for _, declaration := range parsed.Decls {
			if function, is := declaration.(*ast.FuncDecl); is && function.Name.Name == test.function {
				if err := printer.Fprint(digest, token.NewFileSet(), function); err != nil {
					t.Fatal(err)
				}
			}
		}
		if got := fmt.Sprintf("%.4x", digest.Sum(nil)); got != test.digest {
			t.Errorf("%s in %s has the digest %s, not %s: compare it with %s", test.function, test.file, got, test.digest, test.ours)
		}
	}
}
