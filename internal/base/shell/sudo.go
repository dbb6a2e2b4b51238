package shell

import "os"

// SudoSelf is how to run this program as root. sudo may have a PATH of its own without the program's directory.
func SudoSelf() string {
	self, err := os.Executable()
	if err != nil {
		return "sudo knarr"
	}
	return "sudo " + Quote(self)
}
