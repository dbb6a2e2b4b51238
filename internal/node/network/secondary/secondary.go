// Package secondary gives pods the further interfaces that their annotation asks for. The CNI plugin in
// programs/knarr-networks brings each such pod here, and the CNI project's plugins make its interfaces.
package secondary

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/containernetworking/cni/pkg/types/create"
	nadutils "github.com/k8snetworkplumbingwg/network-attachment-definition-client/pkg/utils"

	"knarr/internal/base/atomicfile"
	"knarr/internal/protocol/attach"
	"knarr/pkg/daemons/config"
)

// Attacher answers the CNI plugin, and keeps up the pods' DHCP leases.
type Attacher struct {
	log      *slog.Logger
	api      API
	machine  *machine
	rootless bool
	listener net.Listener

	mu sync.Mutex
	// pods are by their sandboxes' ids.
	pods map[string]*pod
}

// Listen must come before the kubelet, and needs no API.
func Listen(log *slog.Logger, node *config.Node, api API) (*Attacher, error) {
	a := &Attacher{log: log, api: api, machine: machineOf(node), rootless: node.AgentConfig.Rootless}
	return a, a.listen(attach.Socket)
}

func (a *Attacher) listen(socket string) (err error) {
	a.pods = map[string]*pod{}
	// The directory's mode keeps everyone but root from the socket.
	err = errors.Join(os.MkdirAll(filepath.Dir(socket), 0o700), atomicfile.Remove(socket))
	if err == nil {
		a.listener, err = net.Listen("unix", socket)
	}
	return err
}

// Run works until ctx ends, and leaves the pods their interfaces and leases then.
func (a *Attacher) Run(ctx context.Context) error {
	context.AfterFunc(ctx, func() { a.listener.Close() })
	a.clearEnded(ctx)
	for _, r := range a.machine.records() {
		p := a.adopt(ctx, r)
		// The last run may have ended between a change of address and its report.
		if p.keepLeases() {
			p.publishSoon()
		}
		p.work.Done()
	}
	for {
		conn, err := a.listener.Accept()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		go a.serve(ctx, conn)
	}
}

func (a *Attacher) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	var request attach.Request
	err := json.NewDecoder(conn).Decode(&request)
	if err == nil && request.Delete {
		a.detach(ctx, request.Sandbox)
	} else if err == nil {
		err = a.attach(ctx, request)
	}
	var answer attach.Answer
	if err != nil {
		answer.Error = err.Error()
	}
	// A runtime that has not had the answer removes the sandbox.
	_ = json.NewEncoder(conn).Encode(answer)
}

func (a *Attacher) attach(ctx context.Context, request attach.Request) error {
	limited, cancel := context.WithTimeoutCause(ctx, attach.AddTimeout,
		fmt.Errorf("the pod's networks are not ready after %s", attach.AddTimeout))
	defer cancel()
	if err := a.api.complete(limited, &request); err != nil {
		return err
	}
	links, err := a.linksFor(limited, request)
	if err != nil || len(links) == 0 {
		return err
	}
	r, err := newRecord(request)
	if err != nil {
		return err
	}
	a.clearEnded(ctx)
	p := a.adopt(ctx, r)
	defer context.AfterFunc(p.ctx, cancel)()
	err = p.setUp(limited, links)
	p.work.Done()
	if err != nil {
		a.detach(ctx, request.Sandbox)
	}
	return err
}

// linksFor finds all that is wrong with the annotation or a definition before anything is made.
func (a *Attacher) linksFor(ctx context.Context, request attach.Request) ([]link, error) {
	selections, err := parseSelections(*request.Networks, request.Pod.Namespace)
	if err != nil {
		return nil, fmt.Errorf("the annotation %s: %w", attach.Annotation, err)
	}
	if len(selections) > 0 && a.rootless {
		return nil, errors.New("a rootless node cannot join pods to its host's networks: keep the pod on other nodes")
	}
	var links []link
	for _, s := range selections {
		d, err := a.api.definitionFor(ctx, request.Pod.Namespace, s.Network)
		if err == nil {
			err = d.admit(s)
		}
		if err != nil {
			return nil, networkError(s, err)
		}
		links = append(links, link{Selection: s, Definition: d, MAC: s.macFor(request.Pod)})
	}
	return links, nil
}

func networkError(s selection, err error) error { return fmt.Errorf("network %s: %w", s.Network, err) }

func newRecord(request attach.Request) (record, error) {
	space, err := namespaceAt(request.NetNS)
	if err != nil {
		return record{}, fmt.Errorf("the pod's network namespace %s: %w", request.NetNS, err)
	}
	result, err := create.Create(request.Primary.CNIVersion, request.Primary.Result)
	if err != nil {
		return record{}, fmt.Errorf("the result of the pod network's plugins: %w", err)
	}
	primary, err := nadutils.CreateNetworkStatus(result, request.Primary.Name, true, nil)
	return record{sandbox: sandbox{request.Sandbox, request.Pod, space}, Primary: *primary}, err
}

// adopt counts its caller among the pod's work.
func (a *Attacher) adopt(ctx context.Context, r record) *pod {
	p := &pod{sandbox: r.sandbox, log: a.log, api: a.api, machine: a.machine, saved: r}
	p.ctx, p.stop = context.WithCancel(ctx)
	p.work.Add(1)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pods[r.ID] = p
	return p
}

// detach goes by the record alone. What it cannot remove, clearEnded tries again.
func (a *Attacher) detach(ctx context.Context, sandboxID string) {
	a.mu.Lock()
	p := a.pods[sandboxID]
	delete(a.pods, sandboxID)
	a.mu.Unlock()
	if p != nil {
		p.stop()
		p.work.Wait()
	}
	ctx, cancel := context.WithTimeout(ctx, attach.DeleteTimeout)
	defer cancel()
	if r, found := atomicfile.ReadJSON[record](a.machine.recordPath(sandboxID)); found {
		if err := a.machine.undo(ctx, r); err != nil {
			a.log.Warn(err.Error())
		}
	}
}

// clearEnded frees the addresses of sandboxes that have ended unheard, as they do while this process is away.
func (a *Attacher) clearEnded(ctx context.Context) {
	for _, r := range a.machine.records() {
		if !r.Net.exists() {
			a.detach(ctx, r.ID)
		}
	}
}
