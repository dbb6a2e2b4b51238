package netpol

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"knarr/internal/node/network/localpods"
)

func decode[T networkingv1.NetworkPolicySpec | corev1.Pod](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", "")), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// shop is a cluster with one policy in the namespace shop. Only the pod shop/web is on this node.
func shop(t *testing.T, spec string) *view {
	t.Helper()
	api := objects{policies: []*networkingv1.NetworkPolicy{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "p"},
		Spec:       decode[networkingv1.NetworkPolicySpec](t, spec),
	}}}
	for _, name := range []string{"shop", "ops"} {
		meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": name}}
		api.namespaces = append(api.namespaces, &corev1.Namespace{ObjectMeta: meta})
	}
	for _, text := range []string{
		`{metadata: {namespace: shop, name: web, uid: a, labels: {app: web}},
		  spec: {containers: [{ports: [{name: http, containerPort: 8080, protocol: TCP}]}]}}`,
		`{metadata: {namespace: shop, name: db, labels: {app: db}},
		  spec: {initContainers: [
		    {restartPolicy: Always, ports: [{name: http, containerPort: 9090, protocol: TCP}]},
		    {ports: [{name: http, containerPort: 1, protocol: TCP}]}]},
		  status: {podIPs: [{ip: 10.42.1.2}, {ip: "fd42:1::2"}]}}`,
		`{metadata: {namespace: ops, name: db, labels: {app: db}}, status: {podIPs: [{ip: 10.42.1.3}]}}`,
		// The status of these three has an address that is not theirs alone.
		`{metadata: {namespace: ops, name: stale}, status: {podIPs: [{ip: 10.42.0.2}]}}`,
		`{metadata: {namespace: ops, name: first}, status: {podIPs: [{ip: 10.42.1.9}]}}`,
		`{metadata: {namespace: ops, name: second}, status: {podIPs: [{ip: 10.42.1.9}]}}`,
	} {
		pod := decode[corev1.Pod](t, text)
		api.pods = append(api.pods, trimmed(&pod, "").(*corev1.Pod))
	}
	web := localpods.Pod{NamespacedName: types.NamespacedName{Namespace: "shop", Name: "web"}, UID: "a"}
	return newView(api, localpods.ByAddress{netip.MustParseAddr("10.42.0.2"): web})
}

// inline replaces the names of sets and chains in a rule by their content, and puts it on one line.
func (s *script) inline(rule string) string {
	return regexp.MustCompile(`@?(set|ports|policy|pod-\w+)-\d+`).ReplaceAllStringFunc(rule, func(used string) string {
		for content, name := range s.names {
			if _, members, isSet := strings.Cut(content, "elements = "); isSet && "@"+name == used {
				return members
			}
			if name == used {
				return "(" + s.inline(strings.ReplaceAll(content, "\n", "; ")) + ")"
			}
		}
		return used
	})
}

func TestWhatAPolicyAllows(t *testing.T) {
	const db = "podSelector: {matchLabels: {app: db}}"
	const ops = "namespaceSelector: {matchLabels: {team: ops}}"
	for _, c := range []struct{ spec, want string }{
		{"ingress: []", ""},
		{"ingress: [{}]", "(accept)"},
		{
			"ingress: [{from: [{" + db + "}]}]",
			"(ip saddr { 10.42.1.2 } accept; ip6 saddr { fd42:1::2 } accept)",
		},
		{"ingress: [{from: [{" + ops + "}]}]", "(ip saddr { 10.42.1.3 } accept)"},
		{
			"ingress: [{from: [{namespaceSelector: {}, " + db + "}]}]",
			"(ip saddr { 10.42.1.2, 10.42.1.3 } accept; ip6 saddr { fd42:1::2 } accept)",
		},
		{"ingress: [{from: [{" + ops + ", podSelector: {matchLabels: {app: web}}}]}]", ""},
		{"ingress: [{from: [{podSelector: {matchExpressions: [{key: a, operator: Odd}]}}]}]", ""},
		{"egress: [{to: [{" + ops + "}]}]", "(ip daddr { 10.42.1.3 } accept)"},
		{
			"egress: [{to: [{ipBlock: {cidr: 010.0.0.1/8, except: [10.1.1.0/24, 10.2.0.0/16, 10.1.0.0/16]}}]}]",
			"(ip daddr 10.0.0.0/8 ip daddr != { 10.1.0.0/16, 10.2.0.0/16, } accept)",
		},
		{`egress: [{to: [{ipBlock: {cidr: "::/0"}}]}]`, "(ip6 daddr ::/0 accept)"},
		{"egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [nonsense]}}]}]", ""},
		{
			"ingress: [{ports: [{port: 80}, {protocol: UDP}, {protocol: SCTP, port: 1, endPort: 9}]}]",
			"(jump (tcp dport 80 accept; udp dport 0-65535 accept; sctp dport 1-9 accept))",
		},
		{
			"ingress: [{from: [{" + ops + "}], ports: [{port: 80}]}, {ports: [{port: 443}]}]",
			"(ip saddr { 10.42.1.3 } jump (tcp dport 80 accept); jump (tcp dport 443 accept))",
		},
		{"ingress: [{ports: [{port: http}]}]", "(jump (ip daddr . tcp dport { 10.42.0.2 . 8080 } accept))"},
		{
			"egress: [{ports: [{port: http}]}]",
			"(jump (ip daddr . tcp dport { 10.42.0.2 . 8080, 10.42.1.2 . 9090 } accept; " +
				"ip6 daddr . tcp dport { fd42:1::2 . 9090 } accept))",
		},
		{"ingress: [{ports: [{port: http, protocol: UDP}]}]", ""},
		{"ingress: [{ports: [{protocol: ICMP}]}]", ""},
	} {
		v := shop(t, "policyTypes: [Ingress, Egress]\n"+c.spec)
		d, _, _ := strings.Cut(c.spec, ":")
		r := newRenderer(v, multicast{}, false)
		if got := r.inline(r.policyChain(v.local[0].isolatedBy[ingress][0], direction(d))); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.spec, got, c.want)
		}
	}
}

func TestWhichPodsAreIsolated(t *testing.T) {
	const denied = `goto (ip saddr 10.42.0.2 accept; drop comment "pod shop/web")`
	for _, c := range []struct {
		spec  string
		audit bool
		want  string
	}{
		{"policyTypes: [Ingress]", false, denied},
		{"policyTypes: [Egress]", false, "accept"},
		{"policyTypes: [Ingress]\npodSelector: {matchLabels: {app: db}}", false, "accept"},
		{"policyTypes: [Ingress]\npodSelector: {matchExpressions: [{key: a, operator: Odd}]}", false, denied},
		{
			"policyTypes: [Ingress]\ningress: [{}]", false,
			`goto (ip saddr 10.42.0.2 accept; jump (accept) comment "policy shop/p"; drop comment "pod shop/web")`,
		},
		{
			"policyTypes: [Ingress]", true,
			`goto (ip saddr 10.42.0.2 accept; limit rate 10/second burst 20 packets ` +
				`log prefix "ingress" group 6443 snaplen 256; drop comment "pod shop/web")`,
		},
	} {
		v := shop(t, c.spec)
		r := newRenderer(v, multicast{}, c.audit)
		if got := r.inline(r.podVerdict(v.local[0], ingress, policyChains{})); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.spec, got, c.want)
		}
	}
}

func TestUnknownPodsAreHeldBack(t *testing.T) {
	const neighbours = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } ip6 hoplimit 255 accept\n" +
		"icmpv6 type { nd-router-solicit, mld-listener-report, mld-listener-done, mld2-listener-report } " +
		"ip6 daddr ff02::/16 accept\n"
	want := "chain egress {\n" + neighbours +
		"ip saddr vmap { 10.42.0.2 : accept }\niifname \"cni0\" drop comment \"no known pod\"\n}\n" +
		"chain ingress {\n" + neighbours +
		"ip daddr vmap { 10.42.0.2 : accept }\noifname \"cni0\" drop comment \"no known pod\"\n}\n"
	for _, name := range []string{"forward-egress", "forward-ingress", "input-egress"} {
		hook, d, _ := strings.Cut(name, "-")
		for _, n := range []int{1, 2} {
			want += fmt.Sprintf("chain %s-%d {\ntype filter hook %s priority filter - %d\n", name, n, hook, 3-n) +
				"ct state established,related accept\ngoto " + d + "\n}\n"
		}
	}
	v := shop(t, "policyTypes: []")
	for _, got := range []string{renderHold(v.attached, multicast{}), renderPolicies(v, multicast{}, false)} {
		if got != want {
			t.Errorf("got\n%s", got)
		}
	}
}

func TestDenialsAreExplained(t *testing.T) {
	v := shop(t, "policyTypes: [Ingress]")
	// An IPv4 header, and then TCP from 10.42.1.3:256 to 10.42.0.2:80.
	denied, _ := parsePacket([]byte{0x45, 9: 6, 12: 10, 42, 1, 3, 10, 42, 0, 2, 1, 0, 0, 80})
	for d, want := range map[direction]string{
		ingress: "TCP {ops/db 10.42.1.3 256} {shop/web 10.42.0.2 80} [shop/p] ",
		egress: "TCP {ops/db 10.42.1.3 256} {shop/web 10.42.0.2 80} [] " +
			"10.42.1.3 was not the address of a known pod on this node",
	} {
		e := explain(v, d, denied)
		if got := fmt.Sprintf("%s %v %v %v %s", e.Protocol, e.From, e.To, e.Policies, e.Reason); got != want {
			t.Errorf("%s: got %s", d, got)
		}
	}
}

func TestCommentsCannotBreakOutOfTheirQuotes(t *testing.T) {
	for text, want := range map[string]string{
		"a\" drop\n$x\\é":        "a? drop??x??",
		strings.Repeat("a", 200): strings.Repeat("a", 127),
	} {
		if got := comment(text); got != ` comment "`+want+`"` {
			t.Errorf("%q: got %s", text, got)
		}
	}
}
