package release

import _ "embed" // for the script

// InstallScript is the script, with no download address in it.
//
//go:embed install.sh
var InstallScript string
