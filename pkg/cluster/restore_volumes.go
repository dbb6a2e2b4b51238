package cluster

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"knarr/internal/base/atomicfile"
	"knarr/internal/store/datastore"
	"knarr/internal/store/snapshot"
	"knarr/internal/store/volumebackup"
	"knarr/pkg/daemons/config"
)

// OpenVolumes reads what a snapshot, given by path or name, holds of volumes. It keeps no download.
func OpenVolumes(ctx context.Context, keeper snapshot.Keeper, given string) (*snapshot.Content, error) {
	local := filepath.Join(keeper.Control.Snapshots.Dir, given)
	wasLocal := atomicfile.Exists(local)
	path, err := keeper.Find(ctx, given)
	if err != nil {
		return nil, err
	}
	if path == local && !wasLocal {
		defer os.Remove(local)
	}
	archive, err := snapshot.Inspect(path)
	if err != nil {
		return nil, err
	} else if archive.Volumes == nil {
		return nil, fmt.Errorf("%s has no volumes: it was taken without --snapshot-volumes", given)
	}
	return archive.Verify(knownSecrets(keeper.Control)...)
}

func planVolumes(control *config.Control, content *snapshot.Content, nodes []string) (snapshot.VolumePlan, error) {
	file, err := filepath.Abs(content.Path)
	if err != nil {
		return snapshot.VolumePlan{}, err
	}
	plan := snapshot.VolumePlan{File: file, S3: control.Snapshots.S3, Set: content.Set}
	plan.Set.Volumes = slices.DeleteFunc(slices.Clone(plan.Set.Volumes), func(v volumebackup.Volume) bool {
		return v.Backup == "" || v.Objects == nil
	})
	// A host on which the restore is repeated is still the replacement.
	if earlier, _ := snapshot.ReadVolumePlan(control); !isInitialized(control) || earlier.Replaces == content.Node {
		plan.Replaces = content.Node
	}
	plan.Moves, err = parseMoves(nodes, plan.Set.Volumes)
	return plan, err
}

func parseMoves(nodes []string, volumes []volumebackup.Volume) (map[string]string, error) {
	var holders []string
	for _, v := range volumes {
		holders = append(holders, v.Node)
	}
	slices.Sort(holders)
	holders = slices.Compact(holders)
	moves := map[string]string{}
	for _, given := range nodes {
		from, to, isPair := strings.Cut(strings.ToLower(given), "=")
		if !isPair {
			from, to = "", from
		}
		from, to = strings.TrimSpace(from), strings.TrimSpace(to)
		switch {
		case len(holders) == 0:
			return nil, fmt.Errorf("--node %s: the snapshot has no volumes", given)
		case len(validation.IsDNS1123Subdomain(to)) > 0:
			return nil, fmt.Errorf("--node %s: give the name of a node, or OLD=NEW", given)
		case isPair && !slices.Contains(holders, from):
			return nil, fmt.Errorf("--node %s: the snapshot's volumes are on %s", given, strings.Join(holders, ", "))
		case moves[from] != "" && moves[from] != to:
			return nil, fmt.Errorf("--node %s: those volumes already go to %s", given, moves[from])
		}
		moves[from] = to
	}
	for _, node := range holders {
		if to := cmp.Or(moves[node], moves[""]); to != "" {
			moves[node] = to
		}
	}
	delete(moves, "")
	return moves, nil
}

// withoutEmptyVolumes keeps kubelets from creating the directories that are yet to be restored.
// The volumes that k3s made ask for that, and their pods would start with no data.
func withoutEmptyVolumes(
	records iter.Seq2[datastore.Record, error], set volumebackup.Set, apiPrefix string,
) iter.Seq2[datastore.Record, error] {
	return func(yield func(datastore.Record, error) bool) {
		for record, err := range records {
			if name, isVolume := strings.CutPrefix(record.Key, apiPrefix+"persistentvolumes/"); isVolume && err == nil {
				if _, planned := set.Named(name); planned {
					record.Value = requireDirectory(record.Value)
				}
			}
			if !yield(record, err) {
				return
			}
		}
	}
}

// requireDirectory leaves a volume that it cannot read as it is, such as one that the user's own keys encrypt.
func requireDirectory(stored []byte) []byte {
	codec := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	object, kind, err := codec.Decode(stored, nil, nil)
	pv, isVolume := object.(*corev1.PersistentVolume)
	if err != nil || !isVolume || pv.Spec.HostPath == nil {
		return stored
	}
	pv.Spec.HostPath.Type = new(corev1.HostPathDirectory)
	pv.SetGroupVersionKind(*kind)
	if changed, err := runtime.Encode(codec, pv); err == nil {
		return changed
	}
	return stored
}

// reportVolumes says now what the server would find out later.
func reportVolumes(ctx context.Context, log *slog.Logger, control *config.Control, content *snapshot.Content) {
	keeper, planned := snapshot.Keeper{Log: log, Control: control}, 0
	var unreachable error
	for _, v := range content.Set.Volumes {
		if !v.IsSaved() {
			log.Warn(fmt.Sprintf("the volume of %s was %s", v.Claim, v.Coverage()))
		}
		if v.Backup != "" {
			planned++
		}
		if v.Backup != "" && unreachable == nil {
			_, unreachable = keeper.ShelfWith(ctx, content.Path, content.Set.Writer, content.Key, v)
		}
	}
	if planned > 0 {
		log.Info(fmt.Sprintf("once it runs, the server restores those of %d volumes that their nodes lack, "+
			"and leaves the others as they are: knarr status shows the progress", planned))
	}
	if unreachable != nil {
		log.Warn("volumes will wait for their backups: " + unreachable.Error())
	}
}
