package lab

import (
	"runtime"
	"strings"
	"sync"

	"knarr/internal/base/oci"
	"knarr/test/rootfs"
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
	tree, err := rootfs.Busybox()
	if err != nil {
		return "", err
	}
	tree.Script("/bin/serve", serveScript)
	tree.Script("/www/cgi-bin/index.cgi", hostnameScript)
	tree.Script("/www"+ToolboxClientPath, clientScript)
	tree.Text("/image-name", name+"\n")
	var archive strings.Builder
	image := oci.Image{Name: name, Entrypoint: []string{"/bin/serve"}, Env: []string{"PATH=/bin"}}
	err = oci.Write(&archive, runtime.GOARCH, tree.Files(), image)
	return archive.String(), err
}
