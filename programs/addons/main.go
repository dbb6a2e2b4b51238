// Addons is the program in the built-in add-on images. It acts as the add-on
// whose name it is run under, so that all of them share one file's pages.
//
// The setting below lets the CAs that a Helm Job trusts replace those of its image.
//
//go:debug x509usefallbackroots=1
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"knarr/internal/protocol/chartjob"
	"knarr/internal/protocol/composehelper"
	"knarr/programs/addons/composestart"
	"knarr/programs/addons/helmjob"
	"knarr/programs/addons/netprobe"
)

func main() {
	switch name := filepath.Base(os.Args[0]); name {
	case "coredns":
		runCoreDNS()
	case "helm":
		exitOn(helmjob.Run(os.Args[1:]))
	case chartjob.RenderProgram:
		exitOn(helmjob.Render(os.Stdin, os.Stdout))
	case "netprobe":
		exitOn(netprobe.Run(os.Args[1:]))
	case composehelper.Program:
		exitOn(composestart.Run(os.Args[1:]))
	default:
		fmt.Fprintf(os.Stderr, "%s is not an add-on: "+
			"run this program through a link named coredns, helm, netprobe or compose\n", name)
		os.Exit(2)
	}
}

func exitOn(err error) {
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "Error:", err)
	if helmjob.IsRefusal(err) {
		os.Exit(chartjob.ExitRefused)
	}
	os.Exit(1)
}
