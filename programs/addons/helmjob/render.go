package helmjob

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	release "helm.sh/helm/v4/pkg/release/v1"

	"knarr/internal/base/atomicfile"
	"knarr/internal/protocol/chartjob"
)

// Render answers a chartjob.Request. It keeps its files in the temporary directory.
func Render(input io.Reader, output io.Writer) (err error) {
	var asked chartjob.Request
	if err := json.NewDecoder(input).Decode(&asked); err != nil {
		return err
	}
	roots, err := trustedRoots()
	if err != nil {
		return err
	}
	roots.AppendCertsFromPEM(asked.CAs)
	x509.SetFallbackRoots(roots)
	var result chartjob.Result
	if len(asked.Archive) == 0 {
		asked.Archive, err = download(asked)
		if err != nil {
			return err
		}
		result.Archive = asked.Archive
	}
	result.Manifests, err = renderChart(asked)
	if err != nil {
		return err
	}
	return json.NewEncoder(output).Encode(result)
}

func download(asked chartjob.Request) ([]byte, error) {
	f := &fetcher{
		request: &request{
			chart: asked.Chart, repo: asked.Repo, version: asked.Version, timeout: 5 * time.Minute,
			passCredentials: asked.PassCredentials, insecure: asked.Insecure, plainHTTP: asked.PlainHTTP,
		},
		login: login{asked.Username, asked.Password}, dockerConfig: filepath.Join(os.TempDir(), "docker.json"),
	}
	config := &tls.Config{InsecureSkipVerify: asked.Insecure}
	if len(asked.ClientCert) > 0 {
		pair, err := tls.X509KeyPair(asked.ClientCert, asked.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("spec.authSecret: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if len(asked.DockerConfig) > 0 {
		if err := atomicfile.Write(f.dockerConfig, asked.DockerConfig, 0o600); err != nil {
			return nil, err
		}
	}
	f.client = f.clientWith(config)
	return f.fetch()
}

func renderChart(asked chartjob.Request) (string, error) {
	chart, err := loader.LoadArchive(bytes.NewReader(asked.Archive))
	if err != nil {
		return "", fmt.Errorf("load the chart: %w", err)
	}
	var files []valuesFile
	for i, text := range asked.Values {
		files = append(files, valuesFile{fmt.Sprintf("values-%d.yaml", i), []byte(text)})
	}
	merged, valuesErr := mergeValues(files, asked.Set, asked.SetString)
	kubernetes, versionErr := common.ParseKubeVersion(asked.KubeVersion)
	if err := errors.Join(valuesErr, versionErr); err != nil {
		return "", err
	}
	install := action.NewInstall(action.NewConfiguration())
	install.ReleaseName, install.Namespace, install.KubeVersion = asked.Release, asked.Namespace, kubernetes
	install.DryRunStrategy, install.Replace = action.DryRunClient, true
	result, err := install.Run(chart, merged)
	if err != nil {
		return "", err
	}
	rendered, ok := result.(*release.Release)
	if !ok {
		return "", fmt.Errorf("the release has an unknown format, %T", result)
	}
	manifests := rendered.Manifest
	for _, hook := range rendered.Hooks {
		if !slices.Equal(hook.Events, []release.HookEvent{release.HookTest}) {
			manifests += "\n---\n" + hook.Manifest
		}
	}
	return manifests, nil
}
