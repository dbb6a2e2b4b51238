package metrics

import "testing"

func TestThePortWithoutCredentialsShowsOnlyTheDatastore(t *testing.T) {
	for name, want := range map[string]bool{
		"etcd_request_duration_seconds": true, "apiserver_storage_objects": true, "knarr_datastore_size_bytes": true,
		"apiserver_request_total": false, "knarr_addon_state": false, "workqueue_etcd_depth": false,
	} {
		if got := isAboutDatastore(name); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
