// Command demo opens a shell on a throwaway knarr server, and leaves nothing
// behind. Run it with `make demo`.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"knarr/test/lab"
)

const hint = `
This shell is on a throwaway host with no way out. Try:

  kubectl get nodes,pods -A
  kubectl create deployment web --image=` + lab.ToolboxImage + ` --replicas=2
  kubectl expose deployment web --port=80 --target-port=` + lab.ToolboxPort + `
  kubectl rollout status deployment web
  kubectl exec deployment/web -- wget -qO- http://web

Files in ` + lab.ManifestsDir + ` are applied as you save them.
Type exit to remove it all.

`

// interrupted is the exit code of a shell's child after Ctrl-C.
const interrupted = 130

func main() {
	lab.Init()
	s := &session{}
	// The handler stays until the end, so a second signal cannot cut the clean-up short.
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	s.exit(run(ctx, s))
}

// run returns the exit code. The program's arguments go to `knarr server`.
func run(ctx context.Context, s *session) int {
	host := lab.New(s).Host("demo")
	for _, name := range []string{"kubectl", "crictl", "ctr"} {
		host.Run("ln", "-s", "knarr", "/usr/local/bin/"+name)
	}
	host.WriteFile("/root/.bashrc", `PS1='knarr demo:\w\$ '`+"\n")

	server := host.StartServer(os.Args[1:]...)
	if !showStartUp(ctx, s, server) {
		return interrupted
	}
	fmt.Print(hint)
	shell := host.Attach("bash")
	select {
	case <-shell.Done():
		return shell.Wait()
	case <-ctx.Done():
		return interrupted
	}
}

// showStartUp copies the server's log until it is ready. It reports false if
// the user gave up first.
func showStartUp(ctx context.Context, s *session, server *lab.Process) bool {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for shown, ready := 0, false; ; {
		exited := server.Exited()
		log := server.Log()
		fmt.Print(log[shown:])
		shown = len(log)
		if exited {
			s.Fatalf("the server exited with code %d", server.Wait())
		}
		// One round late, for the lines that follow the message.
		if ready {
			return true
		}
		ready = strings.Contains(log, lab.ReadyMessage)
		select {
		case <-ctx.Done():
			return false
		case <-ticker.C:
		}
	}
}
