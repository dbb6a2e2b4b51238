// Package installscript holds install.sh, for servers to hand out.
package installscript

import _ "embed" // for the script

// Text is the script, with no download address in it.
//
//go:embed install.sh
var Text string
