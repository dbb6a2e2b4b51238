package corefile

import (
	"flag"
	"os"
	"slices"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/coremain"
	"github.com/coredns/coredns/plugin"
)

const (
	serverType = "dns"
	// nodeHostsDirective is the hosts plugin under a second name. A block may use
	// a name only once, and this leaves "hosts" to the user.
	nodeHostsDirective = "nodehosts"
)

// Run is CoreDNS's main function.
func Run() error {
	setUpHosts, err := caddy.DirectiveAction(serverType, "hosts")
	if err != nil {
		return err
	}
	plugin.Register(nodeHostsDirective, setUpHosts)
	hosts := slices.Index(dnsserver.Directives, "hosts")
	dnsserver.Directives = slices.Insert(dnsserver.Directives, hosts, nodeHostsDirective)
	plugin.Register(underscoresDirective, setUpUnderscores)
	kubernetes := slices.Index(dnsserver.Directives, "kubernetes")
	dnsserver.Directives = slices.Insert(dnsserver.Directives, kubernetes, underscoresDirective)
	if len(os.Args) == 3 && os.Args[1] == checkFlag {
		return checkHere(os.Args[2])
	}

	files := &loader{check: checkInChild, trial: newTrial(trialFile), publish: new(publisher).publish}
	caddy.OnProcessExit = append(caddy.OnProcessExit, files.trial.end)
	// CoreDNS turns to the default loader when its own -conf has no value.
	own := flag.NewFlagSet("", flag.ExitOnError)
	own.StringVar(&files.path, "conf", caddy.DefaultConfigFile, "")
	flag.Lookup("conf").Value = own.Lookup("conf").Value
	caddy.SetDefaultCaddyfileLoader("knarr", files)
	coremain.Run()
	return nil
}
