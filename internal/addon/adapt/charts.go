package adapt

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"knarr/internal/addon/podsettings"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

const helmGroup = "helm.cattle.io"

func (d *draft) isChart() bool { return d.is("HelmChart." + helmGroup) }

// setChartPods leaves the settings for the Helm controller. An annotation alone would give the
// chart no new generation and its release no upgrade, so the values get a comment too.
func (d *draft) setChartPods(settings knarrv1.PodSettings) error {
	text, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	d.annotate(podsettings.Annotation, string(text))
	spec := section(d.fields, "spec")
	if values, isText := spec["valuesContent"].(string); isText || spec["valuesContent"] == nil {
		spec["valuesContent"] = fmt.Sprintf("# %s: %.8x\n%s", podsettings.Annotation, sha256.Sum256(text),
			strings.TrimPrefix(values, "\ufeff"))
	}
	return nil
}

// beside returns the key of an object in the same namespace, of a kind in the core group.
func (d *draft) beside(kind, name string) k3sv1.ObjectKey {
	return coreReference(kind, d.Key().Namespace, name).Key()
}

// chartInputs returns the objects that a HelmChart or HelmChartConfig needs beside it.
func (d *draft) chartInputs() []k3sv1.ObjectKey {
	spec := d.fields["spec"]
	inputs := []k3sv1.ObjectKey{
		d.beside("Secret", textAt(spec, "authSecret", "name")),
		d.beside("Secret", textAt(spec, "dockerRegistrySecret", "name")),
		d.beside("ConfigMap", textAt(spec, "repoCAConfigMap", "name")),
	}
	for _, secret := range listAt(spec, "valuesSecrets") {
		inputs = append(inputs, d.beside("Secret", textAt(secret, "name")))
	}
	return inputs
}

// valuesDocuments returns the paths, joined by slashes, at which objects hold a chart's values as text.
func valuesDocuments(drafts []*draft) map[*draft][]string {
	documents, inSecrets := map[*draft][]string{}, map[k3sv1.ObjectKey][]string{}
	for _, d := range drafts {
		if d.Kind.Group != helmGroup {
			continue
		}
		documents[d] = []string{"spec/valuesContent"}
		for _, secret := range listAt(d.fields, "spec", "valuesSecrets") {
			holder := d.beside("Secret", textAt(secret, "name"))
			for _, key := range listAt(secret, "keys") {
				inSecrets[holder] = append(inSecrets[holder], "stringData/"+textAt(key))
			}
		}
	}
	for _, d := range drafts {
		if paths := inSecrets[d.Key()]; paths != nil {
			documents[d] = paths
		}
	}
	return documents
}

// parseValues reads the documents of a values file as Helm does, but keeps numbers as they are written.
func parseValues(text string) (documents []map[string]any, err error) {
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(strings.TrimPrefix(text, "\ufeff"))))
	for {
		raw, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		var document map[string]any
		if err == nil {
			err = yaml.Unmarshal(raw, &document, func(decoder *json.Decoder) *json.Decoder {
				decoder.UseNumber()
				return decoder
			})
		}
		if err != nil {
			return nil, err
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
}
