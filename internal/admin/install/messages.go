package install

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/base/shell"
	"knarr/internal/host/runstate"
	"knarr/internal/options"
	"knarr/internal/release/version"
)

func (i *installer) reportSaved() {
	if kept := i.saved.Kept; len(kept) > 0 {
		fmt.Fprintln(i.Out, "Keeping the saved options (--unset NAME removes one):", strings.Join(kept, ", "))
	}
	if dropped := i.saved.Dropped; len(dropped) > 0 {
		fmt.Fprintln(i.Out, "No longer set:", strings.Join(dropped, ", "))
	}
}

func (i *installer) sayWhatIsNext() {
	// Paths are whole, because sudo may have a PATH of its own without their directory, as on RHEL.
	manager, knarr := i.Service.Manager(), shell.Quote(i.Service.Binary)
	kubectl := knarr + " kubectl"
	if link := filepath.Join(i.toolDir, "kubectl"); slices.Contains(i.Files, link) {
		kubectl = shell.Quote(link)
	}
	switch {
	case i.rootless:
		fmt.Fprintf(i.Out, "knarr %s is installed as %s. To have it run while you are logged out: "+
			"sudo loginctl enable-linger %d\n", version.Number(), i.Service.Binary, os.Getuid())
	case i.skipStart && i.State.Running:
		fmt.Fprintf(i.Out, "\nknarr %s is installed, and takes effect with:\n  sudo %s\n",
			version.Number(), manager.RestartCommand())
	case i.skipStart:
		fmt.Fprintf(i.Out, "\nknarr %s is installed. To start it:\n  sudo %s\n", version.Number(), manager.StartCommand())
	case i.Role == options.Server:
		fmt.Fprintf(i.Out, "\nknarr %s is running. Next:\n  sudo %s get nodes\n"+
			"  sudo %s token join    # prints the line that adds a node\n",
			version.Number(), kubectl, knarr)
	default:
		fmt.Fprintf(i.Out, "\nknarr %s is running, and the node %s has joined. Next:\n  sudo %s status\n",
			version.Number(), runstate.Read().NodeName, knarr)
	}
}

func article(role string) string {
	if role == options.Agent.String() {
		return "an"
	}
	return "a"
}
