package balancers

import (
	"net"
	"path/filepath"
	"strconv"
	"strings"

	"knarr/internal/base/textfile"
	"knarr/internal/protocol/join"
)

const maxConfigBytes = 1 << 20

// FindOwnPorts adds ssh's ports to the UDP ports of the pod network.
func FindOwnPorts(podNetwork []int) join.OwnPorts {
	ports := join.OwnPorts{}
	for _, port := range podNetwork {
		ports[join.PortOf(port, "UDP")] = "the pod network"
	}
	// The files are read, and not the sockets, since systemd may hold those.
	files, _ := filepath.Glob("/etc/ssh/sshd_config.d/*.conf")
	var settings string
	for _, path := range append(files, "/etc/ssh/sshd_config") {
		// A host without the file is taken to use the usual port.
		text, _ := textfile.Read(path, maxConfigBytes)
		settings += string(text) + "\n"
	}
	for _, port := range sshPorts(settings) {
		ports[join.PortOf(port, "TCP")] = "ssh"
	}
	return ports
}

func sshPorts(settings string) []int {
	found := map[string][]int{}
	for line := range strings.Lines(settings) {
		words := append(strings.Fields(strings.NewReplacer("=", " ", `"`, "").Replace(line)), "", "")
		keyword, value := strings.ToLower(words[0]), words[1]
		if keyword == "listenaddress" {
			_, value, _ = net.SplitHostPort(value)
		}
		if port, err := strconv.Atoi(value); err == nil {
			found[keyword] = append(found[keyword], port)
		}
	}
	if len(found["port"]) == 0 {
		found["port"] = []int{22}
	}
	return append(found["port"], found["listenaddress"]...)
}
