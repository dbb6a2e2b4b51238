package lab

import (
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"knarr/internal/ociarchive"
)

// The toolbox image is busybox: sh, wget, nc, nslookup, ping, httpd, sleep and
// the rest. Its default command is a web server that answers "/" with the pod's
// host name, and stops at once on SIGTERM. $PORT overrides the port.
const (
	ToolboxImage = "localhost/knarr-test/toolbox:1"
	ToolboxPort  = "8080"
	// ToolboxClientPath answers with the client's address as the pod sees it.
	ToolboxClientPath = "/cgi-bin/client"
)

// Process 1 ignores signals that it has no handler for, hence the trap.
const serveScript = `#!/bin/sh
trap 'exit 0' TERM INT
echo "$(hostname) serves on port ${PORT:=` + ToolboxPort + `}"
httpd -f -p "$PORT" -h /www &
wait $!
`

const hostnameScript = `#!/bin/sh
printf 'Content-Type: text/plain\r\n\r\n%s\n' "$(hostname)"
`

// httpd writes an IPv4 client as [::ffff:192.0.2.1].
const clientScript = `#!/bin/sh
address=${REMOTE_ADDR#\[}
address=${address%\]}
printf 'Content-Type: text/plain\r\n\r\n%s\n' "${address#::ffff:}"
`

//nolint:gochecknoglobals // Computed once and never changed.
var buildToolbox = sync.OnceValues(func() (string, error) { return buildImage(ToolboxImage) })

func toolboxArchive(t T) string {
	t.Helper()
	archive, err := buildToolbox()
	must(t, "build the toolbox image", err)
	return archive
}

// ImageArchive returns a tar archive, of a few megabytes, of the toolbox under
// another name. /image-name in it holds that name, so no two are the same image.
func ImageArchive(t T, name string) string {
	t.Helper()
	archive, err := buildImage(name)
	must(t, "build image "+name, err)
	return archive
}

func buildImage(name string) (string, error) {
	files, err := busyboxFiles()
	if err != nil {
		return "", fmt.Errorf("%w: install the busybox package (not busybox-static, which cannot look up names)", err)
	}
	files = append(files,
		ociarchive.File{Path: "bin/serve", Mode: 0o755, Content: []byte(serveScript)},
		ociarchive.File{Path: "www/cgi-bin/index.cgi", Mode: 0o755, Content: []byte(hostnameScript)},
		ociarchive.File{Path: "www" + ToolboxClientPath, Mode: 0o755, Content: []byte(clientScript)},
		ociarchive.File{Path: "etc/passwd", Mode: 0o644, Content: []byte("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")},
		ociarchive.File{Path: "etc/group", Mode: 0o644, Content: []byte("root:x:0:\nnogroup:x:65534:\n")},
		ociarchive.File{Path: "etc/nsswitch.conf", Mode: 0o644, Content: []byte("hosts: files dns\n")},
		ociarchive.File{Path: "image-name", Mode: 0o644, Content: []byte(name + "\n")},
		ociarchive.File{Path: "tmp", Mode: fs.ModeDir | fs.ModeSticky | 0o777},
	)
	var archive strings.Builder
	image := ociarchive.Image{Name: name, Entrypoint: []string{"/bin/serve"}, Env: []string{"PATH=/bin"}}
	err = ociarchive.Write(&archive, runtime.GOARCH, files, image)
	return archive.String(), err
}

// busyboxFiles lists the machine's busybox, its applets and its libraries.
func busyboxFiles() ([]ociarchive.File, error) {
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	applets, err := exec.Command(busybox, "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("list the applets of %s: %w", busybox, err)
	}
	libraries, err := exec.Command("ldd", busybox).Output()
	if err != nil {
		return nil, fmt.Errorf("list the libraries of %s: %w", busybox, err)
	}

	files := []ociarchive.File{{Path: "bin/busybox", Mode: 0o755, Source: busybox}}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			files = append(files, ociarchive.File{Path: "bin/" + applet, Mode: fs.ModeSymlink | 0o777, Link: "busybox"})
		}
	}
	for path := range strings.FieldsSeq(string(libraries)) {
		if !filepath.IsAbs(path) {
			continue
		}
		files = append(files, ociarchive.File{Path: path[1:], Mode: 0o755, Source: path})
		// Before version 2.34, glibc loads these to look up a name.
		for _, plugin := range []string{"libnss_dns.so.2", "libnss_files.so.2"} {
			if plugin = filepath.Join(filepath.Dir(path), plugin); filepath.Base(path) == "libc.so.6" && exists(plugin) {
				files = append(files, ociarchive.File{Path: plugin[1:], Mode: 0o755, Source: plugin})
			}
		}
	}
	return files, nil
}
