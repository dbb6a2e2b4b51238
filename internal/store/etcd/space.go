package etcd

import (
	"cmp"
	"context"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage"

	"knarr/internal/base/retry"
	"knarr/internal/host"
)

const (
	spaceInterval = 10 * time.Second
	// worthFreeing makes up for the pause that defragmenting causes.
	worthFreeing = 64 << 20
)

// reclaimSpace does what etcd leaves to an operator: it gives back the space that
// compaction has freed, and then disarms the NOSPACE alarm, which blocks writes.
func (m Member) reclaimSpace(ctx context.Context, server *etcdserver.EtcdServer) {
	quota := cmp.Or(server.Cfg.QuotaBackendBytes, storage.DefaultQuotaBytes)
	for reported := false; retry.Pause(ctx, spaceInterval); {
		alarm := ownSpaceAlarm(server)
		if alarm != nil {
			// The apiserver cannot compact now, as it records each compaction with a write.
			// An error here only means that there is nothing left to compact.
			_, _ = server.Compact(ctx, &pb.CompactionRequest{Revision: server.KV().Rev(), Physical: true})
			server.Backend().ForceCommit()
		}
		size, used := server.Backend().Size(), server.Backend().SizeInUse()
		if size-used > max(used, worthFreeing) || alarm != nil && size-used > size/10 {
			if err := server.Defragment(); err != nil {
				m.Log.Warn("cannot defragment etcd: " + err.Error())
				retry.Pause(ctx, time.Hour)
			}
		}
		switch {
		case alarm == nil:
			reported = false
		case server.Backend().Size() < quota/10*9:
			disarm := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}
			if _, err := server.Alarm(ctx, disarm); err == nil {
				m.Log.Info("etcd is below its quota again")
			}
		case !reported:
			reported = true
			m.Log.Error(fmt.Sprintf("etcd has filled its quota of %s and takes no writes: "+
				"raise --etcd-arg=quota-backend-bytes", host.FormatSize(quota)))
		}
	}
}

func ownSpaceAlarm(server *etcdserver.EtcdServer) *pb.AlarmMember {
	for _, alarm := range server.Alarms() {
		if alarm.Alarm == pb.AlarmType_NOSPACE && alarm.MemberID == uint64(server.MemberID()) {
			return alarm
		}
	}
	return nil
}
