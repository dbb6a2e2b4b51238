package corefile

import (
	"context"
	"regexp"
	"strings"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/miekg/dns"
)

// underscoresDirective answers for the Service my-db when asked for my_db. A Compose file
// may call a service that, but no Service can have the name.
const underscoresDirective = "underscores"

// kubernetesLine matches the start of the kubernetes plugin's line, up to the cluster's domain.
var kubernetesLine = regexp.MustCompile(`(?m)^[ \t]*kubernetes[ \t]+([\w.-]+)`)

func withUnderscores(corefile string) string {
	return kubernetesLine.ReplaceAllString(corefile, underscoresDirective+" $1\n$0")
}

func setUpUnderscores(c *caddy.Controller) error {
	if !c.Next() || !c.NextArg() {
		return c.ArgErr()
	}
	suffix := ".svc." + dns.CanonicalName(c.Val())
	dnsserver.GetConfig(c).AddPlugin(func(next plugin.Handler) plugin.Handler { return underscores{next, suffix} })
	return nil
}

type underscores struct {
	next   plugin.Handler
	suffix string
}

// Name implements plugin.Handler.
func (underscores) Name() string { return underscoresDirective }

// ServeDNS implements plugin.Handler.
func (u underscores) ServeDNS(ctx context.Context, w dns.ResponseWriter, query *dns.Msg) (int, error) {
	asked := query.Question[0].Name
	service, rest, _ := strings.Cut(asked, ".")
	// The names of SRV records start with an underscore.
	if strings.IndexByte(service, '_') > 0 {
		namespace, inCluster := strings.CutSuffix(strings.ToLower(rest), u.suffix)
		if inCluster && !strings.Contains(namespace, ".") {
			query = query.Copy()
			query.Question[0].Name = strings.ReplaceAll(service, "_", "-") + "." + rest
			w = renamer{w, query.Question[0].Name, asked}
		}
	}
	return plugin.NextOrFailure(u.Name(), u.next, ctx, w, query)
}

// A renamer puts the name that was asked for back into the answer.
type renamer struct {
	dns.ResponseWriter
	from, to string
}

// WriteMsg implements dns.ResponseWriter.
func (r renamer) WriteMsg(answer *dns.Msg) error {
	answer = answer.Copy()
	for i := range answer.Question {
		answer.Question[i].Name = r.to
	}
	for _, record := range answer.Answer {
		if strings.EqualFold(record.Header().Name, r.from) {
			record.Header().Name = r.to
		}
	}
	return r.ResponseWriter.WriteMsg(answer)
}
