// Package lab runs knarr on throwaway hosts made of namespaces.
//
// A lab is a switch with no uplink. Each host on it has its own network,
// mounts, processes, name and cgroups, and sees the machine read-only.
// Labs share nothing, so tests may run in parallel:
//
//	func TestMain(m *testing.M) {
//		lab.Init()
//		m.Run()
//	}
//
//	func TestPod(t *testing.T) {
//		t.Parallel()
//		host := lab.New(t).Host("server")
//		host.StartServer().WaitReady()
//		web := host.RunPod("web")
//		host.Run("busybox", "wget", "-qO-", web.URL("/"))
//	}
//
// Methods end the test when they fail, except those that return an error or a
// [Result]; use those inside [Eventually].
//
// The lab needs root, Linux 5.12 or later and a dynamically linked busybox.
// KNARR_TEST_BINARY names the binary under test. A failed test keeps its logs
// in a directory named after it, below KNARR_TEST_LOGS or else the temporary
// directory.
//
// Hosts guard against accidents, not against hostile code: they share the
// machine's kernel, which still loads a module by itself when a host asks for,
// say, its first vxlan link.
package lab
