package enroll

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/util/cert"

	"knarr/internal/base/atomicfile"
	"knarr/pkg/daemons/config"
)

// nameRecord is written only once the cluster has accepted the name, so that a host
// that was refused can be renamed.
type nameRecord struct {
	Name    string `json:"name"`
	Machine string `json:"machine"`
}

func nameFile(node *config.Node) string { return filepath.Join(node.AgentDir(), "node-name.json") }

func passwordFile(node *config.Node) string {
	return filepath.Join(node.AgentConfig.NodeConfigPath, "password")
}

// machineID distinguishes a renamed host from a copy of its disk, which must not take its Node.
func machineID(node *config.Node) string {
	var facts []byte
	for _, path := range []string{
		passwordFile(node), "/etc/machine-id", "/sys/class/dmi/id/product_uuid", "/proc/device-tree/serial-number",
	} {
		fact, _ := os.ReadFile(path) // no host has them all
		facts = append(facts, fact...)
	}
	return fmt.Sprintf("%x", sha256.Sum256(facts))
}

// RememberName notes the name under which this host is in its cluster.
func RememberName(node *config.Node) error {
	return atomicfile.WriteJSON(nameFile(node), nameRecord{node.AgentConfig.NodeName, machineID(node)})
}

// FormerName returns the name under which this data directory was last in a cluster, if
// any, and whether that was on this machine. Without a record, the kubelet's certificate tells.
func FormerName(node *config.Node) (name string, sameMachine bool) {
	if record, _ := atomicfile.ReadJSON[nameRecord](nameFile(node)); record.Name != "" {
		return record.Name, record.Machine == machineID(node)
	}
	chain, err := cert.CertsFromFile(node.AgentConfig.ServingKubeletCert)
	if err != nil {
		return "", false
	}
	return chain[0].Subject.CommonName, atomicfile.Exists(passwordFile(node))
}
