//go:build vm

package vm_test

import (
	"testing"

	"knarr/test/vm"
)

func TestMain(m *testing.M) {
	vm.Init()
	m.Run()
}
