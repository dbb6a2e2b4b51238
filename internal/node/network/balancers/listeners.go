package balancers

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"knarr/internal/protocol/join"
)

// The states of /proc/net in which a socket takes packets from anyone.
const (
	tcpListening   = "0A"
	udpUnconnected = "07"
)

type listener struct {
	address netip.Addr
	port    join.Port
	inode   string
}

// readListeners takes TCP or UDP, and covers both IP families.
func readListeners(proc, protocol string) ([]listener, error) {
	var all []listener
	for _, suffix := range []string{"", "6"} {
		file, err := os.Open(filepath.Join(proc, "net", strings.ToLower(protocol)+suffix))
		if suffix != "" && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		found, err := parseListeners(file, protocol)
		file.Close()
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func parseListeners(table io.Reader, protocol string) ([]listener, error) {
	const localField, stateField, inodeField = 1, 3, 9
	var found []listener
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) <= inodeField {
			continue
		}
		local, readable := parseSocketAddress(fields[localField])
		switch state := fields[stateField]; {
		case !readable:
		case protocol == "TCP" && state != tcpListening:
			// The kernel lists the listeners first, and a busy host has very many connections.
			return found, nil
		case protocol == "TCP" || state == udpUnconnected:
			found = append(found, listener{local.Addr(), join.PortOf(int(local.Port()), protocol), fields[inodeField]})
		}
	}
	return found, lines.Err()
}

// parseSocketAddress reads an address that is printed as 32-bit numbers of the machine's byte order.
func parseSocketAddress(text string) (netip.AddrPort, bool) {
	const wordDigits = 8
	words, portDigits, _ := strings.Cut(text, ":")
	var raw []byte
	for ; len(words) >= wordDigits; words = words[wordDigits:] {
		word, err := strconv.ParseUint(words[:wordDigits], 16, 32)
		if err != nil {
			return netip.AddrPort{}, false
		}
		raw = binary.NativeEndian.AppendUint32(raw, uint32(word))
	}
	address, whole := netip.AddrFromSlice(raw)
	port, err := strconv.ParseUint(portDigits, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(port)), whole && words == "" && err == nil
}

// describe names the program that has the socket open. The kernel's own sockets have none.
func describe(proc, inode string) string {
	processes, _ := filepath.Glob(filepath.Join(proc, "[0-9]*"))
	for _, process := range processes {
		// A process may end at any time.
		descriptors, _ := os.ReadDir(filepath.Join(process, "fd"))
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(filepath.Join(process, "fd", descriptor.Name()))
			if target != "socket:["+inode+"]" {
				continue
			}
			if name, err := os.ReadFile(filepath.Join(process, "comm")); err == nil {
				return fmt.Sprintf("%s (%q)", hostProgram, strings.TrimSpace(string(name)))
			}
		}
	}
	return hostProgram
}
