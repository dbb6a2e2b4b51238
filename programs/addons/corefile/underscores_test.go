package corefile

import (
	"context"
	"testing"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/dnstest"
	"github.com/coredns/coredns/plugin/test"
	"github.com/miekg/dns"
)

func TestUnderscores(t *testing.T) {
	for asked, want := range map[string]string{
		"my_old_db.shop.svc.cluster.local.":     "my-old-db.shop.svc.cluster.local.",
		"My_DB.shop.SVC.cluster.local.":         "My-DB.shop.SVC.cluster.local.",
		"_http._tcp.db.shop.svc.cluster.local.": "",
		"a_b.db.shop.svc.cluster.local.":        "",
		"my_db.shop.svc.example.test.":          "",
		".":                                     "",
	} {
		if want == "" {
			want = asked
		}
		next := plugin.HandlerFunc(func(_ context.Context, w dns.ResponseWriter, query *dns.Msg) (int, error) {
			if got := query.Question[0].Name; got != want {
				t.Errorf("%s was looked up as %s", asked, got)
			}
			answer := new(dns.Msg).SetReply(query)
			answer.Answer = []dns.RR{test.A(want + " 5 IN A 192.0.2.1")}
			return dns.RcodeSuccess, w.WriteMsg(answer)
		})
		reply := dnstest.NewRecorder(&test.ResponseWriter{})
		handler := underscores{next, ".svc.cluster.local."}
		_, err := handler.ServeDNS(t.Context(), reply, new(dns.Msg).SetQuestion(asked, dns.TypeA))
		if err != nil || reply.Msg.Question[0].Name != asked || reply.Msg.Answer[0].Header().Name != asked {
			t.Errorf("%s: got %v, %v", asked, reply.Msg, err)
		}
	}
}
