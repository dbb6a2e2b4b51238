package join

import "strconv"

// OwnPortsAnnotation on a Node holds its OwnPorts, as JSON.
const OwnPortsAnnotation = "knarr.io/own-ports"

// Port is written as in "22/TCP".
type Port string

// PortOf takes the protocol in capitals.
func PortOf(number int, protocol string) Port { return Port(strconv.Itoa(number) + "/" + protocol) }

// OwnPorts says what a host needs each port for. No load balancer gets them.
type OwnPorts map[Port]string

// ListenersAnnotation on a Node holds its Listeners, as JSON.
const ListenersAnnotation = "knarr.io/listeners"

// Listeners names the host's program on each port that a load balancer wants.
// The text is empty for a port that the host has found free.
type Listeners map[Port]string
