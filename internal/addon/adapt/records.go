package adapt

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/addon/live"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

const (
	// RecordLabel selects the ConfigMaps in kube-system that hold records.
	RecordLabel = "knarr.io/addon-config-record"

	recordPrefix        = "addonconfig-"
	directoryAnnotation = "knarr.io/directory"
	ownerAnnotation     = "knarr.io/declared-by"
)

// Record says which files an AddonConfig covers. It outlasts the AddonConfig, so that
// deleting that by mistake leaves no file, old or new, to be applied unadapted.
type Record struct {
	Name, Directory string
	// Owner is the Addon whose file declares the AddonConfig, if one does.
	Owner string
}

// RecordOf returns the record that an AddonConfig should have.
func RecordOf(config *knarrv1.AddonConfig) Record {
	return Record{config.Name, directoryOf(config), live.OwnerOf(config)}
}

// ParseRecord is the inverse of ConfigMap.
func ParseRecord(object metav1.Object) Record {
	annotations := object.GetAnnotations()
	name := strings.TrimPrefix(object.GetName(), recordPrefix)
	return Record{name, annotations[directoryAnnotation], annotations[ownerAnnotation]}
}

// ConfigMap returns the object that holds the record.
func (r Record) ConfigMap() *corev1.ConfigMap {
	return &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceSystem, Name: r.objectName(), Labels: map[string]string{RecordLabel: "true"},
			Annotations: map[string]string{directoryAnnotation: r.Directory, ownerAnnotation: r.Owner},
		},
	}
}

func (r Record) objectName() string { return recordPrefix + r.Name }

func (r Record) covers(subject Subject) bool {
	if r.Directory != "" {
		return strings.HasPrefix(subject.Path, r.Directory+"/")
	}
	return r.Name == knarrv1.DefaultAddonConfig || r.Name == subject.Name
}

// strength orders the AddonConfigs that cover one file.
func (r Record) strength() int {
	if r.Directory == "" && r.Name != knarrv1.DefaultAddonConfig {
		return math.MaxInt
	}
	return len(r.Directory)
}
