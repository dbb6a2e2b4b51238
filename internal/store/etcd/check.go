package etcd

import (
	"net/netip"

	"go.uber.org/zap"

	"knarr/pkg/daemons/config"
)

// CheckArguments says why a member would refuse the user's arguments.
func CheckArguments(control *config.Control) error {
	member := Member{Zap: zap.NewNop(), Control: control, Name: "check", Address: netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	settings, err := member.config()
	if err != nil {
		return err
	}
	return settings.Validate()
}
