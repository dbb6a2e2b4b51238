// Package v1 holds the Addon type of the API group k3s.cattle.io, and its client.
package v1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Addon reports on one file of the manifests directory. Addons live in
// kube-system, and the server writes them.
type Addon struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   AddonSpec   `json:"spec"`
	Status AddonStatus `json:"status,omitzero"`
}

// AddonSpec is the same as in k3s.
type AddonSpec struct {
	// Source is the file's path.
	Source string `json:"source,omitempty"`
	// Checksum is the SHA-256 of the last content that was applied whole.
	Checksum string `json:"checksum,omitempty"`
}

// AddonStatus says how far the file has got.
type AddonStatus struct {
	// State and Message sum up the conditions.
	State      State              `json:"state,omitempty"`
	Message    string             `json:"message,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Error locates the first fault in the file.
	Error   *FileError      `json:"error,omitempty"`
	Objects []ManagedObject `json:"objects,omitempty"`
	// Servers lists the servers that hold the file.
	Servers []ServerContent `json:"servers,omitempty"`
	// Adaptation is empty for a file that is applied as it is written.
	Adaptation Adaptation `json:"adaptation,omitzero"`
}

// Adaptation says what, besides its file, decides an Addon's objects.
type Adaptation struct {
	// Configs names the AddonConfigs that cover the file, weakest first.
	Configs string `json:"configs,omitempty"`
	// ServiceAccount is the one that makes the changes, as NAMESPACE/NAME.
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// Checksum identifies the last adapted content that was applied whole.
	Checksum string `json:"checksum,omitempty"`
	// Inputs are the objects that were read, in the versions that the status is about.
	Inputs []Input `json:"inputs,omitempty"`
}

// Input is an object whose change may change an Addon's objects.
type Input struct {
	ObjectReference `json:",inline"`
	// ResourceVersion is empty if there was no such object.
	ResourceVersion string `json:"resourceVersion,omitempty"`
}

// State is an Addon's status in one word.
type State string

// The states.
const (
	StateReady       State = "Ready"
	StateProgressing State = "Progressing"
	StateWaiting     State = "Waiting"
	StateFailed      State = "Failed"
	StateDrifted     State = "Drifted"
	StateOrphaned    State = "Orphaned"
	StateSkipped     State = "Skipped"
	StateDisabled    State = "Disabled"
)

// The condition types.
const (
	// ConditionApplied is true when the cluster has accepted every object.
	ConditionApplied = "Applied"
	// ConditionReady is true when they have also finished rolling out.
	ConditionReady = "Ready"
	// ConditionDrifted is true when someone has changed what the file sets.
	ConditionDrifted = "Drifted"
	// ConditionOrphaned is true when the file is gone or empty, and its objects remain.
	ConditionOrphaned = "Orphaned"
)

// ReasonParseFailed is the reason of ConditionApplied that only an edit of the file can cure.
const ReasonParseFailed = "ParseManifestFailed"

// ReasonDirectoryLost is the reason of ConditionOrphaned for an orphan that --prune-manifests
// must spare: the whole directory went missing, so nobody chose to delete this file.
const ReasonDirectoryLost = "DirectoryLost"

// FileError is a fault and its place. Document and Line count from 1.
type FileError struct {
	File     string `json:"file"`
	Document int    `json:"document,omitempty"`
	Line     int    `json:"line,omitempty"`
	Message  string `json:"message"`
}

// ObjectReference names an object.
type ObjectReference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// String gives the kind, namespace and name.
func (r ObjectReference) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// ObjectKey identifies an object whatever the version of its API.
type ObjectKey struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

// Key returns the key of the object that r names.
func (r ObjectReference) Key() ObjectKey {
	return ObjectKey{schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind(), r.Namespace, r.Name}
}

// ManagedObject is an object that the Addon owns.
type ManagedObject struct {
	ObjectReference `json:",inline"`
	// Removed says that the file no longer declares the object.
	Removed bool `json:"removed,omitempty"`
	// RanOnce identifies the content of a Job that deletes itself when done, so
	// that it is not run again.
	RanOnce string `json:"ranOnce,omitempty"`
}

// ServerContent says which content of the file a server holds.
type ServerContent struct {
	// Name is empty for a server that has lost its whole directory.
	Name     string `json:"name"`
	Checksum string `json:"checksum,omitempty"`
	// Version is knarr's, for a packaged file where there may be several servers.
	Version string `json:"version,omitempty"`
}

// AddonList is a list of Addons.
type AddonList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Addon `json:"items"`
}

// GroupVersion returns the API's group and version.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "k3s.cattle.io", Version: "v1"}
}

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &Addon{}, &AddonList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}

// DeepCopy returns a copy that shares nothing.
func (a *Addon) DeepCopy() *Addon {
	copied := *a
	copied.ObjectMeta = *a.ObjectMeta.DeepCopy()
	copied.Status.Conditions = slices.Clone(a.Status.Conditions)
	copied.Status.Objects = slices.Clone(a.Status.Objects)
	copied.Status.Servers = slices.Clone(a.Status.Servers)
	copied.Status.Adaptation.Inputs = slices.Clone(a.Status.Adaptation.Inputs)
	if a.Status.Error != nil {
		copied.Status.Error = new(*a.Status.Error)
	}
	return &copied
}

// DeepCopyObject implements runtime.Object.
func (a *Addon) DeepCopyObject() runtime.Object { return a.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *AddonList) DeepCopyObject() runtime.Object {
	copied := &AddonList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].DeepCopy())
	}
	return copied
}
