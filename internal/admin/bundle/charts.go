package bundle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"knarr/internal/addon/source"
	"knarr/internal/protocol/chartjob"
	"knarr/internal/release/version"
)

const staticURL = "https://%{KUBERNETES_API}%/static/"

// render returns the objects of a HelmChart, as JSON.
func (s *survey) render(ctx context.Context, object source.Object) ([][]byte, error) {
	var chart helmv1.HelmChart
	if err := json.Unmarshal(object.JSON, &chart); err != nil || chart.Spec.Chart+chart.Spec.ChartContent == "" {
		return nil, err
	}
	spec := chart.Spec
	chart.Namespace = cmp.Or(chart.Namespace, metav1.NamespaceDefault)
	b := &requestBuilder{objects: s.objects, namespace: chart.Namespace, Request: chartjob.Request{
		Release: chart.Name, Namespace: cmp.Or(spec.TargetNamespace, chart.Namespace), KubeVersion: version.Number(),
		Chart: spec.Chart, Repo: spec.Repo, Version: spec.Version, CAs: []byte(spec.RepoCA + "\n"),
		PassCredentials: spec.AuthPassCredentials, Insecure: spec.InsecureSkipTLSVerify, PlainHTTP: spec.PlainHTTP,
	}}
	b.Archive, b.err = s.localArchive(spec)
	if b.err == nil && b.Archive == nil {
		b.addCredentials(spec)
	}
	b.addValues(spec.ValuesContent, spec.Values, spec.ValuesSecrets)
	if config, found := find[helmv1.HelmChartConfig](b, "HelmChartConfig", chart.Name); found {
		b.addValues(config.Spec.ValuesContent, config.Spec.Values, config.Spec.ValuesSecrets)
	}
	b.addSet(spec.Set)
	jobErr := s.add(spec.JobImage, isAlwaysPulled(spec.JobImage, corev1.PullIfNotPresent), object.Position)
	if err := errors.Join(b.err, jobErr); err != nil {
		return nil, err
	}

	result, err := s.renderer.run(ctx, b.Request)
	if err != nil {
		return nil, err
	}
	switch name := chartjob.StandIn(spec.Chart, spec.Version); {
	case result.Archive == nil || b.Archive != nil:
	case name == "":
		s.Unsaved = append(s.Unsaved, object.Position)
	case s.Charts[name] != nil && !bytes.Equal(s.Charts[name], result.Archive):
		return nil, errors.New("another repository's chart is also " + name + ": put one of them in spec.chartContent")
	default:
		s.Charts[name] = result.Archive
	}
	return documentsOf(result.Manifests)
}

// localArchive returns nil for a chart that has to be downloaded.
func (s *survey) localArchive(spec helmv1.HelmChartSpec) ([]byte, error) {
	if spec.ChartContent != "" {
		return base64.StdEncoding.DecodeString(strings.Join(strings.Fields(spec.ChartContent), ""))
	}
	if path, isStatic := strings.CutPrefix(spec.Chart, staticURL); isStatic {
		return os.ReadFile(filepath.Join(s.staticDir, filepath.Clean("/"+path)))
	}
	if name := chartjob.StandIn(spec.Chart, spec.Version); name != "" {
		if archive, err := os.ReadFile(filepath.Join(s.staticDir, "charts", name)); err == nil {
			return archive, nil
		}
	}
	return nil, nil
}

// requestBuilder takes from the directory what a Job would mount from the cluster.
type requestBuilder struct {
	chartjob.Request
	objects   []source.Object
	namespace string
	err       error
}

func find[T any](b *requestBuilder, kind, name string) (decoded T, found bool) {
	i := slices.IndexFunc(b.objects, func(o source.Object) bool {
		return o.Kind.Kind == kind && o.Name == name && cmp.Or(o.Namespace, metav1.NamespaceDefault) == b.namespace
	})
	if i >= 0 {
		b.err = errors.Join(b.err, json.Unmarshal(b.objects[i].JSON, &decoded))
	}
	return decoded, i >= 0
}

func (b *requestBuilder) secret(name string, optional bool) map[string][]byte {
	secret, found := find[corev1.Secret](b, "Secret", name)
	if !found && !optional {
		b.err = errors.Join(b.err,
			fmt.Errorf("it needs the Secret %s: add that to the directory, or leave the file out with --disable", name))
	}
	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	for key, text := range secret.StringData {
		data[key] = []byte(text)
	}
	return data
}

func (b *requestBuilder) addCredentials(spec helmv1.HelmChartSpec) {
	if spec.AuthSecret != nil {
		data := b.secret(spec.AuthSecret.Name, false)
		b.Username = strings.TrimRight(string(data["username"]), "\n")
		b.Password = strings.TrimRight(string(data["password"]), "\n")
		b.ClientCert, b.ClientKey = data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]
	}
	if spec.DockerRegistrySecret != nil {
		b.DockerConfig = b.secret(spec.DockerRegistrySecret.Name, false)[corev1.DockerConfigJsonKey]
	}
	if spec.RepoCAConfigMap != nil {
		authorities, _ := find[corev1.ConfigMap](b, "ConfigMap", spec.RepoCAConfigMap.Name)
		for _, text := range authorities.Data {
			b.CAs = append(b.CAs, text+"\n"...)
		}
	}
}

func (b *requestBuilder) addValues(content string, structured *apiextensionsv1.JSON, secrets []helmv1.SecretSpec) {
	b.Values = append(b.Values, content)
	if structured != nil {
		b.Values = append(b.Values, string(structured.Raw))
	}
	for _, secret := range secrets {
		for _, key := range secret.Keys {
			b.Values = append(b.Values, string(b.secret(secret.Name, secret.IgnoreUpdates)[key]))
		}
	}
}

func (b *requestBuilder) addSet(set map[string]intstr.IntOrString) {
	escapeCommas := strings.NewReplacer(`\,`, `\,`, ",", `\,`)
	for _, key := range slices.Sorted(maps.Keys(set)) {
		value := set[key]
		isKeyword := slices.Contains([]string{"true", "false", "null"}, strings.ToLower(value.StrVal))
		if value.Type == intstr.Int || isKeyword {
			b.Set = append(b.Set, key+"="+value.String())
		} else {
			b.SetString = append(b.SetString, key+"="+escapeCommas.Replace(value.StrVal))
		}
	}
}
