package netpol

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"knarr/internal/base/atomicfile"
)

const (
	auditMegabytes = 10
	auditBackups   = 3
)

// auditEntry is one line of the log.
type auditEntry struct {
	Time      time.Time `json:"time"`
	Direction direction `json:"direction"`
	Protocol  string    `json:"protocol"`
	From      auditEnd  `json:"from"`
	To        auditEnd  `json:"to"`
	// Policies are all that isolate the pod, since none of them allowed the packet.
	Policies []string `json:"policies,omitempty"`
	Reason   string   `json:"reason,omitempty"`
}

type auditEnd struct {
	Pod  string     `json:"pod,omitempty"`
	IP   netip.Addr `json:"ip"`
	Port uint16     `json:"port,omitempty"`
}

// auditFile returns the file behind path, if the rotation may move it aside and in the end delete it.
func auditFile(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		// A link that leads nowhere would be written through, and then rotated itself.
		return path, atomicfile.CheckPlain(path)
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file: name a file, which knarr creates and rotates", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 128))
	// A power cut can leave zeros, or a part of the first line.
	start = bytes.Trim(start, "\x00")
	if err != nil || !regexp.MustCompile(`^$|^\{"time":"[^"]*(","direction":|"?$)`).Match(start) {
		return "", errors.Join(err, fmt.Errorf("%s holds something other than this log, "+
			"which rotation would delete: name another file", path))
	}
	return filepath.EvalSymlinks(path)
}

func openAuditLog(path string) (io.WriteCloser, error) {
	path, err := auditFile(path)
	if err != nil {
		return nil, fmt.Errorf("--network-policy-audit-log: %w", err)
	}
	file := &lumberjack.Logger{Filename: path, MaxSize: auditMegabytes, MaxBackups: auditBackups}
	if _, err := file.Write(nil); err != nil {
		return nil, fmt.Errorf("--network-policy-audit-log: name a file that can be written: %w", err)
	}
	return file, nil
}

func explain(v *view, d direction, denied packet) auditEntry {
	entry := auditEntry{Time: time.Now().UTC(), Direction: d, Protocol: denied.protocol.String()}
	if v == nil {
		v = &view{}
		entry.Reason = "denied by the rules of knarr's last run; the policies have not been read yet"
	}
	entry.From, entry.To = v.describe(denied.from), v.describe(denied.to)
	own := denied.from.Addr()
	if d == ingress {
		own = denied.to.Addr()
	}
	if p := v.byAddress[own]; p != nil {
		for _, policy := range p.isolatedBy[d] {
			entry.Policies = append(entry.Policies, policy.Namespace+"/"+policy.Name)
		}
	}
	if entry.Policies == nil && entry.Reason == "" {
		entry.Reason = own.String() + " was not the address of a known pod on this node"
	}
	return entry
}

func (v *view) describe(end netip.AddrPort) auditEnd {
	described := auditEnd{IP: end.Addr(), Port: end.Port()}
	if p := v.byAddress[end.Addr()]; p != nil {
		described.Pod = p.id.String()
	} else if id, ok := v.attached[end.Addr()]; ok {
		described.Pod = id.String()
	}
	return described
}
