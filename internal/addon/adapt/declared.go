package adapt

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/json"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	"knarr/internal/base/atomicfile"
	"knarr/internal/base/textfile"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// Files are applied side by side, so an AddonConfig in one of them could arrive after the
// files that it covers. These wait for it. Only the cluster's copy ever takes effect.

const maxSearchedBytes = 64 << 20

var configKindLine = regexp.MustCompile(`kind["']?\s*:\s*["']?AddonConfig\b`)

// Declaration is an AddonConfig in a file.
type Declaration struct {
	By   Subject
	File *source.File
	// Object and Config are nil for a file that mentions the kind but has not been parsed.
	Object *source.Object
	Config *knarrv1.AddonConfig
	// Err says what is wrong with Config.
	Err error
}

// Declarations returns the AddonConfigs in a file.
func Declarations(by Subject, file *source.File) (found []Declaration) {
	// A marker in any directory skips a file, also one in a directory that a team writes.
	skippedFromAfar := file.Skipped && !atomicfile.Exists(file.Path+".skip")
	if (file.Problem() != nil || skippedFromAfar) && mentionsConfig(file) {
		return []Declaration{{By: by, File: file}}
	}
	for i, object := range file.Objects {
		if IsConfig(object.Kind) {
			config, err := decodeConfig(object)
			found = append(found, Declaration{by, file, &file.Objects[i], config, err})
		}
	}
	return found
}

func mentionsConfig(file *source.File) bool {
	return slices.ContainsFunc(append([]string{file.Path}, file.Inputs...), func(path string) bool {
		text, _ := textfile.Read(path, maxSearchedBytes)
		return configKindLine.Match(text)
	})
}

// decodeConfig is strict. The API would drop a misspelt serviceAccount, and with it the limit on rights.
func decodeConfig(object source.Object) (*knarrv1.AddonConfig, error) {
	config := &knarrv1.AddonConfig{}
	unknown, err := json.UnmarshalStrict(object.JSON, config)
	config.Name = object.Name
	if err != nil {
		return config, failf(object.Position, "AddonConfig %s: %v: put quotes around a value that is to be text",
			object.Name, err)
	}
	if len(unknown) > 0 {
		return config, failf(object.Position, "AddonConfig %s: %s", object.Name,
			strings.ReplaceAll(errors.Join(unknown...).Error(), "\n", ", "))
	}
	return config, nil
}

// Backlog compares the AddonConfigs in the files with those in the cluster.
type Backlog struct {
	Configs  Configs
	Declared []Declaration
	// IsApplied reports whether a file's present content has been applied whole.
	IsApplied func(addon string, file *source.File) bool
}

// IsPending reports whether the cluster is yet to get a declaration.
func (b Backlog) IsPending(d Declaration) bool {
	switch {
	case d.File.Skipped:
		return !slices.ContainsFunc(b.Configs.Present, func(one *knarrv1.AddonConfig) bool {
			return live.OwnerOf(one) == d.By.Name
		})
	case d.Config == nil || d.Err != nil:
		return true
	}
	// Once the file has been applied, a difference is someone's edit.
	present := b.Configs.find(d.Config.Name)
	return present == nil || !equality.Semantic.DeepEqual(present.Spec, d.Config.Spec) && !b.IsApplied(d.By.Name, d.File)
}

// Await returns an Error while another file has an AddonConfig for subject that the cluster lacks.
func (b Backlog) Await(subject Subject) error {
	return b.await(subject, func(Declaration) bool { return true })
}

// AwaitRights is Await for only those that may limit the subject's rights.
func (b Backlog) AwaitRights(subject Subject) error {
	return b.await(subject, Declaration.mayLimitRights)
}

func (b Backlog) await(subject Subject, matters func(Declaration) bool) error {
	for _, d := range b.Declared {
		if d.By.Name == subject.Name || !matters(d) || !b.mayCover(d, subject) || !b.IsPending(d) {
			continue
		}
		if b.isLimited(d.By) && !b.haveSameAccount(d.By, subject) {
			continue
		}
		switch {
		case d.File.Skipped:
			return waitf(source.Position{}, "%s has an AddonConfig, and a .skip file in another directory hides it: "+
				"delete that file, or move it beside the manifest", d.File.Path)
		case d.Config == nil:
			return waitf(source.Position{}, "%s has an AddonConfig that may cover it, and cannot be read at present",
				d.File.Path)
		}
		return waitf(source.Position{}, "the AddonConfig %s at %s goes first: the Addon %s says what holds that up",
			d.Config.Name, d.Object.Position, d.By.Name)
	}
	return nil
}

func (d Declaration) mayLimitRights() bool {
	return d.Config == nil || d.Err != nil || d.Config.Spec.ServiceAccount != nil
}

func (b Backlog) mayCover(d Declaration, subject Subject) bool {
	if d.Config == nil || d.Err != nil {
		return true
	}
	present := b.Configs.find(d.Config.Name)
	return RecordOf(d.Config).covers(subject) || present != nil && RecordOf(present).covers(subject)
}

// isLimited reports whether a file is, or is about to be, applied as a ServiceAccount.
// What such a file declares must not hold up files with other rights.
func (b Backlog) isLimited(file Subject) bool {
	settings, deleted := b.Configs.NotFrom(file.Name).For(file)
	return deleted != nil || settings.Account.Name != "" || len(b.limitsOn(file)) > 0
}

// limitsOn returns the declarations, in directories nearer the top, that give a file an account.
func (b Backlog) limitsOn(file Subject) (found []Declaration) {
	for _, d := range b.Declared {
		isValid := d.Config != nil && d.Err == nil
		if isValid && d.By.depth() < file.depth() && d.mayLimitRights() && RecordOf(d.Config).covers(file) {
			found = append(found, d)
		}
	}
	return found
}

// haveSameAccount is true of an administrator's file and a team's while only the default's account covers both.
func (b Backlog) haveSameAccount(declarer, subject Subject) bool {
	own, deleted := b.Configs.NotFrom(declarer.Name).For(declarer)
	other, _ := b.Configs.For(subject)
	return deleted == nil && own.Account == other.Account && !slices.ContainsFunc(b.limitsOn(declarer), b.IsPending)
}

// Preview returns the AddonConfigs as they would be once the declared ones are applied.
func (b Backlog) Preview() Configs {
	all := Configs{slices.Clone(b.Configs.Present), b.Configs.Records}
	for _, d := range b.Declared {
		if d.Config == nil || d.Err != nil || b.isLimited(d.By) {
			continue
		}
		config := d.Config.DeepCopy()
		live.SetOwner(config, d.By.Name)
		all.Present = slices.DeleteFunc(all.Present, func(one *knarrv1.AddonConfig) bool { return one.Name == config.Name })
		all.Present = append(all.Present, config)
	}
	return all
}
