//go:build conformance

package conformance

import (
	"bytes"
	"io/fs"
	"maps"
	"path"
	"runtime"
	"testing"

	upstream "k8s.io/kubernetes/test/utils/image"

	"knarr/internal/base/oci"
	"knarr/test/rootfs"
)

const nginxSettings = `daemon off;
user nobody nogroup;
pid /tmp/nginx.pid;
error_log stderr notice;
events {}
http {
  access_log /dev/stdout;
  server { listen 80; listen [::]:80; root /usr/share/nginx/html; }
}
`

// imageSet makes stand-ins for upstream's images: its own programs, on Debian's files.
type imageSet struct {
	t        *testing.T
	archives [][]byte
}

func buildImages(t *testing.T) [][]byte {
	s := &imageSet{t: t}
	busybox, err := rootfs.Busybox()
	must(t, err)
	// Upstream's images have some applets here, and specs name them in full.
	for _, applet := range []string{"env", "id", "nc", "test", "top"} {
		busybox.Link("/usr/bin/"+applet, "/bin/busybox")
	}
	shell := []string{"sh"}
	// Debian's ash, unlike upstream's, drops variables with names such as data-1. Specs that
	// list the variables run sh, and those that expect ash's messages run /bin/sh.
	withBash := s.withPackaged(busybox, "/bin/bash")
	withBash.Link("/usr/local/bin/sh", "/bin/bash")
	s.add(withBash, image(upstream.BusyBox, nil, shell...),
		oci.Image{Name: upstream.GetE2EImage(upstream.NonRoot), Cmd: shell, User: "1234"})
	s.add(s.withBuilt(rootfs.Tree{}, "/pause"),
		oci.Image{Name: upstream.GetPauseImageName(), Entrypoint: []string{"/pause"}, User: "65535:65535"})
	s.add(s.withBuilt(busybox, "/usr/local/bin/etcd"), image(upstream.Etcd, nil, "etcd"))
	s.add(s.withBuilt(busybox, "/sample-apiserver"), image(upstream.APIServer, []string{"/sample-apiserver"}))
	s.add(s.withBuilt(busybox, "/regression-issue-74839"),
		image(upstream.RegressionIssue74839, []string{"/regression-issue-74839"}))

	setuid := maps.Clone(busybox)
	setuid["/usr/local/bin/nnp"] = oci.File{Mode: fs.ModeSetuid | 0o755, Source: built(t, "bin/nonewprivs")}
	s.add(setuid, image(upstream.Nonewprivs, nil, "nnp"))

	nginx := s.withPackaged(busybox, "/usr/sbin/nginx")
	nginx.Text("/etc/nginx/nginx.conf", nginxSettings)
	nginx.Text("/usr/share/nginx/html/index.html", "<h1>Welcome to nginx!</h1>\n")
	nginx["/var/lib/nginx"], nginx["/var/log/nginx"] = oci.File{Mode: fs.ModeDir}, oci.File{Mode: fs.ModeDir}
	s.add(nginx, image(upstream.Nginx, nil, "nginx"), image(upstream.NginxNew, nil, "nginx"))

	lookups := s.withPackaged(busybox, "/bin/bash", "/usr/bin/dig", "/usr/bin/nslookup", "/usr/bin/host")
	must(t, lookups.Program("/usr/bin/getent", "/usr/bin/getent", ""))
	s.add(lookups, image(upstream.GlibcDnsTesting, nil, "bash"))
	s.addAgnhost(lookups)
	return s.archives
}

func (s *imageSet) addAgnhost(base rootfs.Tree) {
	tree := s.withPackaged(s.withBuilt(base, "/agnhost"), "/usr/bin/curl", "/bin/nc.openbsd", "/bin/ip", "/bin/ss",
		"/usr/bin/socat")
	tree.Link("/usr/bin/nc", "/bin/nc.openbsd")
	tree.Link("/agnhost-2", "agnhost")
	tree["/uploads"] = oci.File{Mode: fs.ModeDir}
	for _, file := range []string{"localhost.crt", "localhost.key"} {
		tree.Copy("/"+file, built(s.t, "sources/agnhost/porter/"+file))
	}
	tree.Text("/etc/passwd", string(base["/etc/passwd"].Content)+"user-defined-in-image:x:1000:1000::/:/bin/sh\n")
	tree.Text("/etc/group", string(base["/etc/group"].Content)+"user-defined-in-image:x:1000:\n"+
		"group-defined-in-image:x:50000:user-defined-in-image\n")
	agnhost := []string{"/agnhost"}
	s.add(tree, image(upstream.Agnhost, agnhost, "pause"), image(upstream.AgnhostPrev, agnhost, "pause"))

	for name, id := range map[string]upstream.ImageID{"kitten": upstream.Kitten, "nautilus": upstream.Nautilus} {
		site := s.withBuilt(base, "/agnhost")
		for _, file := range []string{"data.json", name + ".jpg"} {
			site.Copy("/"+file, built(s.t, path.Join("sources", name, "html", file)))
		}
		s.add(site, image(id, agnhost, "test-webserver"))
	}
}

func image(id upstream.ImageID, entrypoint []string, command ...string) oci.Image {
	return oci.Image{Name: upstream.GetE2EImage(id), Entrypoint: entrypoint, Cmd: command}
}

func (s *imageSet) withBuilt(base rootfs.Tree, program string) rootfs.Tree {
	tree := maps.Clone(base)
	tree.Copy(program, built(s.t, "bin/"+path.Base(program)))
	return tree
}

func (s *imageSet) withPackaged(base rootfs.Tree, programs ...string) rootfs.Tree {
	tree, unpacked := maps.Clone(base), built(s.t, "packages")
	for _, program := range programs {
		must(s.t, tree.Program(program, unpacked+program, unpacked))
	}
	return tree
}

func (s *imageSet) add(tree rootfs.Tree, images ...oci.Image) {
	for i := range images {
		// The name makes two versions of one image differ, as they do upstream.
		images[i].Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
			"IMAGE=" + images[i].Name}
	}
	var archive bytes.Buffer
	must(s.t, oci.Write(&archive, runtime.GOARCH, tree.Files(), images...))
	s.archives = append(s.archives, archive.Bytes())
}
