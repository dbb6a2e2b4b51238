// Knarr-networks is the CNI plugin that comes last in the pod network's list. It passes the pods that ask for
// secondary networks to the node process, and lets the others go on without it.
package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/version"

	"knarr/internal/protocol/attach"
)

func main() {
	p := plugin{socket: attach.Socket, out: os.Stdout}
	skel.PluginMainFuncs(skel.CNIFuncs{Add: p.add, Del: p.del}, version.All, attach.Plugin)
}

type plugin struct {
	socket string
	out    io.Writer
}

func (p plugin) add(args *skel.CmdArgs) error {
	request, err := readRequest(args)
	if err != nil {
		return err
	}
	if len(request.Primary.Result) == 0 {
		return errors.New(attach.Plugin + " must follow the pod network's plugins, in a list of cniVersion 0.3.0 or later")
	}
	if mayHaveNetworks(request) {
		if err := attach.Ask(p.socket, request); err != nil {
			return err
		}
	}
	// The result stays that of the pod network, since the runtime and NetworkPolicy take the pod's addresses from it.
	_, err = p.out.Write(request.Primary.Result)
	return err
}

// del never fails, which would keep the other plugins from freeing the pod's first address.
// The interfaces go with the pod's namespace, and the node process later clears what it has missed.
func (p plugin) del(args *skel.CmdArgs) error {
	if request, err := readRequest(args); err == nil && mayHaveNetworks(request) {
		_ = attach.Ask(p.socket, attach.Request{Delete: true, Sandbox: request.Sandbox})
	}
	return nil
}

func mayHaveNetworks(request attach.Request) bool {
	return request.Networks == nil || strings.TrimSpace(*request.Networks) != ""
}

func readRequest(args *skel.CmdArgs) (attach.Request, error) {
	var conf struct {
		attach.Primary
		RuntimeConfig map[string]map[string]string
	}
	err := json.Unmarshal(args.StdinData, &conf)
	named := map[string]string{}
	for pair := range strings.SplitSeq(args.Args, ";") {
		name, value, _ := strings.Cut(pair, "=")
		named[name] = value
	}
	request := attach.Request{
		Sandbox: args.ContainerID, NetNS: args.Netns, Primary: conf.Primary,
		Pod: attach.Pod{Namespace: named["K8S_POD_NAMESPACE"], Name: named["K8S_POD_NAME"], UID: named["K8S_POD_UID"]},
	}
	if annotations, given := conf.RuntimeConfig[attach.AnnotationsCapability]; given {
		request.Networks = new(annotations[attach.Annotation])
		request.Pod.Static = annotations["kubernetes.io/config.source"] != "api"
	}
	return request, err
}
