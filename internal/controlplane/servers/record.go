// Package servers keeps track of the servers that share a datastore, each in a
// ConfigMap, and elects one to run knarr's controllers.
package servers

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	recordPrefix = "knarr-server-"
	recordLabel  = "knarr.io/server"
	// nodeLeaseTime is the kubelet's.
	nodeLeaseTime = 40 * time.Second
)

// Server is what a server's ConfigMap, its record, says about it.
type Server struct {
	Name, ID, Version string
	// Arch is its processor's, and Address is where other hosts reach its API.
	Arch, Address string
	// Hosts are the names and addresses in its API's certificate.
	Hosts []string
	// PeerURL identifies its etcd member before that has started.
	PeerURL string
	// NodeUID is that of the Node that it has had. A running server whose Node
	// is deleted soon registers another, which must not hide the deletion.
	NodeUID types.UID

	// Agentless says that it has no Node. Dismissed says that the user has labelled its record to remove it.
	Agentless, Dismissed bool
	// Node, the present one's UID, and Up are known to a Roster.
	Node types.UID
	Up   bool
}

// IsLeaving reports whether it was dismissed or its Node was deleted, given the UID of the present one, if any.
func (s Server) IsLeaving(node types.UID) bool {
	return s.Dismissed || !s.Agentless && s.NodeUID != "" && s.NodeUID != node
}

func serverOf(record *corev1.ConfigMap) Server {
	data := record.Data
	return Server{
		Name: strings.TrimPrefix(record.Name, recordPrefix), ID: data["id"], Version: data["version"],
		Arch: data["arch"], Address: data["address"],
		Hosts: strings.Fields(data["hosts"]), PeerURL: data["peerURL"], NodeUID: types.UID(data["nodeUID"]),
		Agentless: data["agentless"] == "true", Dismissed: record.Labels[recordLabel] == "leave",
	}
}

func recordsOf(client kubernetes.Interface) typedcorev1.ConfigMapInterface {
	return client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
}

// write applies the fields that one field manager owns.
func write(ctx context.Context, client kubernetes.Interface, name, writer string, data map[string]string) error {
	record := applycorev1.ConfigMap(recordPrefix+name, metav1.NamespaceSystem).
		WithLabels(map[string]string{recordLabel: "true"}).WithData(data)
	_, err := recordsOf(client).Apply(ctx, record, metav1.ApplyOptions{FieldManager: "knarr-" + writer, Force: true})
	return err
}

// List reads the records from the API, and not from a cache.
func List(ctx context.Context, client kubernetes.Interface) (all []Server, err error) {
	records, err := recordsOf(client).List(ctx, metav1.ListOptions{LabelSelector: recordLabel})
	if err != nil {
		return nil, err
	}
	for _, record := range records.Items {
		all = append(all, serverOf(&record))
	}
	return all, nil
}

// Expect records a server that has been admitted, so that its member is removed if it never comes.
func Expect(ctx context.Context, client kubernetes.Interface, name, peerURL string) error {
	return write(ctx, client, name, "admission", map[string]string{"peerURL": peerURL})
}

// Announce records this server, unless another that is running has its name.
func Announce(ctx context.Context, client kubernetes.Interface, self Server) error {
	record, recordErr := recordsOf(client).Get(ctx, recordPrefix+self.Name, metav1.GetOptions{})
	lease, leaseErr := client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, self.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(recordErr) || apierrors.IsNotFound(leaseErr):
	case recordErr != nil || leaseErr != nil:
		return errors.Join(recordErr, leaseErr)
	case record.Data["id"] != "" && record.Data["id"] != self.ID &&
		lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time).Abs() < nodeLeaseTime:
		return fmt.Errorf("another server that is running is named %s too: "+
			"use --node-name or --with-node-id", self.Name)
	}
	return write(ctx, client, self.Name, "server", map[string]string{
		"id": self.ID, "version": self.Version, "hosts": strings.Join(self.Hosts, " "),
		"agentless": strconv.FormatBool(self.Agentless), "arch": self.Arch, "address": self.Address,
	})
}

// Names returns the name of each server.
func Names(all []Server) (names []string) {
	for _, server := range all {
		names = append(names, server.Name)
	}
	return names
}
