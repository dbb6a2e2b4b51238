// Package vm boots throwaway Debian machines, for tests that need a kernel or
// an init system of their own.
//
//	func TestMain(m *testing.M) {
//		vm.Init()
//		m.Run()
//	}
//
//	func TestReboot(t *testing.T) {
//		machine := vm.Boot(t)
//		machine.WriteFile("/root/note", "kept")
//		machine.Reboot()
//		machine.Run("grep", "kept", "/root/note")
//	}
//
// A machine has the address [IP] on a network with no uplink. It is emulated,
// unless KNARR_TEST_VM_ACCEL is kvm. KNARR_TEST_VM_IMAGE names the
// directory that scripts/vm-image.sh prints. Methods end the test when they
// fail, except those that return a [lab.Result].
package vm
