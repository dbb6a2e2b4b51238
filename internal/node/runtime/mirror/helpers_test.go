package mirror

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/containerd/v2/core/metadata"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	hostsconfig "github.com/containerd/containerd/v2/core/remotes/docker/config"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/plugins/content/local"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"go.etcd.io/bbolt"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/oci"
	"knarr/internal/base/pki"
	"knarr/internal/node/runtime/registries"
	"knarr/internal/protocol/join"
)

const layerBytes = 4 * chunkBytes

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster has nodes on loopback, with containerd's own stores and its own way of pulling.
type cluster struct {
	*testing.T
	ca               *pki.CA
	caFile, listFile string
	members          []member
}

func newCluster(t *testing.T) *cluster {
	dir := t.TempDir()
	files := pki.PairAt(filepath.Join(dir, "ca"))
	key, err := pki.CreateKey(files.Key)
	must(t, err)
	must(t, pki.CreateCA(files.Cert, "client-ca", key))
	ca, err := pki.LoadCA(files.Cert, files.Key)
	must(t, err)
	return &cluster{T: t, ca: ca, caFile: files.Cert, listFile: filepath.Join(dir, "members.json")}
}

func nodeIdentity(name, claim string) pki.Identity {
	return pki.Identity{Name: join.NodeUserPrefix + name, Groups: []string{nodesGroup}, Units: []string{name + "/" + claim}}
}

func (c *cluster) filesFor(identity pki.Identity) Membership {
	pair := pki.PairAt(filepath.Join(c.TempDir(), "client"))
	must(c.T, c.ca.Ensure(identity, pair))
	return Membership{Own: pair, CAFile: c.caFile, ListFile: c.listFile}
}

// enlist adds a member that accepts connections, and answers nothing until it is served.
func (c *cluster) enlist(name string) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.T, err)
	c.Cleanup(func() { listener.Close() })
	c.members = append(c.members, member{name, netip.MustParseAddrPort(listener.Addr().String()), name + "/1"})
	must(c.T, atomicfile.WriteJSON(c.listFile, c.members))
	return listener
}

// enlistDead adds a member that looks switched off: the kernel ignores a connection to a full queue.
func (c *cluster) enlistDead(name string) {
	listener := c.enlist(name)
	socket, err := listener.(*net.TCPListener).SyscallConn()
	must(c.T, err)
	must(c.T, socket.Control(func(fd uintptr) { must(c.T, syscall.Listen(int(fd), 0)) }))
	queued, err := net.Dial("tcp", listener.Addr().String())
	must(c.T, err)
	c.Cleanup(func() { queued.Close() })
}

type node struct {
	*testing.T
	ctx      context.Context
	kill     context.CancelFunc
	dir      string
	listener net.Listener
	log      lockedText
	images   images.Store
	content  content.Store
	local    Local
	// beforeRead is called before each read of a blob that another node has asked for.
	beforeRead atomic.Pointer[func(offset int64)]
	logins     map[string]registries.Login
}

// node shares the images of images.test, and never contacts a registry itself.
func (c *cluster) node(name string) *node {
	n := newNode(c.T)
	files, listener := c.filesFor(nodeIdentity(name, "1")), c.enlist(name)
	n.listener, n.local.Peers = listener, NewPeers(slog.New(slog.NewTextHandler(&n.log, nil)), files)
	n.use("mirrors: {images.test: }")
	holder := Holder{Images: n.images, Content: n, Members: files, Shares: n.local.Shares}
	go func() { _ = holder.Serve(n.ctx, listener) }() // it ends with the test
	return n
}

func newNode(t *testing.T) *node {
	n := &node{T: t, dir: t.TempDir()}
	n.ctx, n.kill = context.WithCancel(namespaces.WithNamespace(t.Context(), "k8s.io"))
	bolt, err := bbolt.Open(filepath.Join(n.dir, "meta.db"), 0o600, &bbolt.Options{NoSync: true})
	must(t, err)
	t.Cleanup(func() { n.local.Close(); bolt.Close() })
	n.content, err = local.NewStore(n.dir)
	must(t, err)
	n.images = metadata.NewImageStore(metadata.NewDB(bolt, n.content, nil))
	return n
}

func (n *node) use(text string) {
	n.Helper()
	path := filepath.Join(n.dir, "registries.yaml")
	must(n.T, os.WriteFile(path, []byte(text), 0o600))
	settings, err := registries.Read(path)
	must(n.T, err)
	n.logins = settings.LoginsByHost()
	_, err = n.local.WriteHosts(settings, filepath.Join(n.dir, "certs.d"), true)
	must(n.T, err)
}

func (n *node) ReaderAt(ctx context.Context, blob ocispec.Descriptor) (content.ReaderAt, error) {
	reader, err := n.content.ReaderAt(ctx, blob)
	return hookedReader{reader, n.beforeRead.Load()}, err
}

type hookedReader struct {
	content.ReaderAt
	before *func(offset int64)
}

func (r hookedReader) ReadAt(buffer []byte, offset int64) (int, error) {
	if r.before != nil {
		(*r.before)(offset)
	}
	return r.ReaderAt.ReadAt(buffer, offset)
}

func (n *node) load(name string) (root, layer ocispec.Descriptor) {
	return n.loadFor(runtime.GOARCH, name)
}

// loadFor gives the same image for the same arguments, and a layer of its own to each name.
func (n *node) loadFor(arch, name string) (root, layer ocispec.Descriptor) {
	var seed [32]byte
	copy(seed[:], name)
	noise, err := io.ReadAll(io.LimitReader(rand.NewChaCha8(seed), layerBytes))
	must(n.T, err)
	var tarball bytes.Buffer
	must(n.T, oci.Write(&tarball, arch, []oci.File{{Path: "noise", Content: noise}}, oci.Image{Name: name}))
	index, err := archive.ImportIndex(n.ctx, n.content, &tarball)
	must(n.T, err)
	manifests, err := images.Children(n.ctx, n.content, index)
	must(n.T, err)
	// An image that is pulled by its one manifest has no platform outside its configuration.
	root, root.Platform = manifests[0], nil
	parts, err := images.Children(n.ctx, n.content, root)
	must(n.T, err)
	_, err = n.images.Create(n.ctx, images.Image{Name: name, Target: root})
	must(n.T, err)
	return root, parts[1]
}

// index names an index of the manifest, after one for another platform that is absent.
func (n *node) index(name string, manifest ocispec.Descriptor) ocispec.Descriptor {
	absent := ocispec.Descriptor{
		MediaType: manifest.MediaType, Digest: manifest.Digest.Algorithm().FromString(name), Size: 1,
		Platform: &ocispec.Platform{OS: "linux", Architecture: "s390x"},
	}
	manifest.Platform = &ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH}
	text, err := json.Marshal(ocispec.Index{Manifests: []ocispec.Descriptor{absent, manifest}})
	must(n.T, err)
	root := ocispec.Descriptor{
		MediaType: ocispec.MediaTypeImageIndex, Digest: manifest.Digest.Algorithm().FromBytes(text), Size: int64(len(text)),
	}
	must(n.T, content.WriteBlob(n.ctx, n.content, name, bytes.NewReader(text), root))
	_, err = n.images.Create(n.ctx, images.Image{Name: name, Target: root})
	must(n.T, err)
	return root
}

func (n *node) fileOf(blob ocispec.Descriptor) string {
	return filepath.Join(n.dir, "blobs", "sha256", blob.Digest.Encoded())
}

// pull fetches a whole image into an empty store, which checks each digest.
func (n *node) pull(name string) (ocispec.Descriptor, error) {
	ctx, cancel := context.WithTimeout(n.ctx, time.Minute)
	defer cancel()
	resolver := docker.NewResolver(docker.ResolverOptions{Hosts: hostsconfig.ConfigureHosts(ctx, hostsconfig.HostOptions{
		HostDir: hostsconfig.HostDirFromRoot(filepath.Join(n.dir, "certs.d")),
		Credentials: func(host string) (string, string, error) {
			return n.logins[host].Username, n.logins[host].Password, nil
		},
	})})
	_, root, err := resolver.Resolve(ctx, name)
	if err != nil {
		return root, err
	}
	fetcher, err := resolver.Fetcher(ctx, name)
	must(n.T, err)
	store, err := local.NewStore(n.TempDir())
	must(n.T, err)
	children := images.FilterPlatforms(images.ChildrenHandler(store), ownArch{})
	return root, images.Dispatch(ctx, images.Handlers(remotes.FetchHandler(store, fetcher), children), nil, root)
}

type ownArch struct{}

func (ownArch) Match(platform ocispec.Platform) bool { return platform.Architecture == runtime.GOARCH }

func (n *node) mustPull(name string, want ocispec.Descriptor) {
	n.Helper()
	if got, err := n.pull(name); err != nil || got.Digest != want.Digest || got.MediaType != want.MediaType {
		n.Fatalf("%s: got %+v, %v; want %+v\n%s", name, got, err, want, n.log.String())
	}
}

type lockedText struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *lockedText) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
