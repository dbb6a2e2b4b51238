package lab

// HostOption changes a host from the default: IPv4 only, the gateway as its
// router and name server, and knarr on its PATH.
type HostOption func(*hostConfig)

type hostConfig struct {
	noIPv4, ipv6   bool
	noDefaultRoute bool
	loopbackOnly   bool
	noKnarr        bool
	resolvConf     *string
	hidden         []string
	programs       []string
	env            []string
}

// NoDefaultRoute leaves the host with a route to its own subnet only.
func NoDefaultRoute() HostOption { return func(c *hostConfig) { c.noDefaultRoute = true } }

// LoopbackOnly leaves the host with no other interface.
func LoopbackOnly() HostOption { return func(c *hostConfig) { c.loopbackOnly = true } }

// DualStack gives the host an IPv6 address too.
func DualStack() HostOption { return func(c *hostConfig) { c.ipv6 = true } }

// IPv6Only gives the host an IPv6 address instead.
func IPv6Only() HostOption { return func(c *hostConfig) { c.ipv6, c.noIPv4 = true, true } }

// ResolvConf sets the content of the host's /etc/resolv.conf.
func ResolvConf(content string) HostOption { return func(c *hostConfig) { c.resolvConf = &content } }

// Hide takes programs off the host, as if they were not installed.
func Hide(programs ...string) HostOption {
	return func(c *hostConfig) { c.hidden = append(c.hidden, programs...) }
}

// Programs puts these files of the machine on the host's PATH.
func Programs(paths ...string) HostOption {
	return func(c *hostConfig) { c.programs = append(c.programs, paths...) }
}

// Env adds NAME=value pairs to the environment of every command on the host.
func Env(pairs ...string) HostOption { return func(c *hostConfig) { c.env = append(c.env, pairs...) } }

// NoKnarr leaves knarr off the host, which then needs no KNARR_TEST_BINARY.
func NoKnarr() HostOption { return func(c *hostConfig) { c.noKnarr = true } }

func (c *hostConfig) resolver() string {
	switch {
	case c.resolvConf != nil:
		return *c.resolvConf
	case c.noIPv4:
		return "nameserver " + GatewayIPv6 + "\n"
	default:
		return "nameserver " + GatewayIP + "\n"
	}
}
