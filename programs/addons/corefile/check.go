package corefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/coredns/caddy"
	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/coredns/core/dnsserver"
)

const checkFlag = "-check-stdin-as"

// checkInChild uses another process because setting plugins up changes their
// globals and starts goroutines.
func checkInChild(path, corefile string) error {
	child := exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"coredns", checkFlag, path}, Stdin: strings.NewReader(corefile),
	}
	output, err := child.CombinedOutput()
	if err == nil {
		return nil
	}
	if _, cause, found := strings.Cut("\n"+string(output), "\nError: "); found {
		return errors.New(strings.Join(strings.Fields(cause), " "))
	}
	return fmt.Errorf("CoreDNS fails on it (%w): %.200q", err, output)
}

// checkHere takes the Corefile on standard input through a start, up to the
// point of serving.
func checkHere(path string) error {
	corefile, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	passed := errors.New("passed")
	lastDirective := dnsserver.Directives[len(dnsserver.Directives)-1]
	caddy.RegisterParsingCallback(serverType, lastDirective, func(parsed caddy.Context) error {
		servers, err := parsed.MakeServers()
		if err != nil {
			return err
		}
		for _, server := range servers {
			// CoreDNS shares its ports, so the running one is not in the way.
			listener, err := server.Listen()
			if err == nil && listener != nil {
				err = listener.Close()
			}
			if err != nil {
				return err
			}
		}
		return passed
	})
	_, err = caddy.Start(caddy.CaddyfileInput{Contents: corefile, Filepath: path, ServerTypeName: serverType})
	if errors.Is(err, passed) {
		return nil
	}
	return err
}

// checkKey finds the mistakes in one key that CoreDNS accepts.
func checkKey(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	err = checkBraces(caddyfile.NewDispenser(path, bytes.NewReader(content)))
	if err != nil || filepath.Ext(path) != ".override" {
		return err
	}
	return checkFallthrough(caddyfile.NewDispenser(path, bytes.NewReader(content)))
}

// checkBraces keeps a key from swallowing or closing the block that imports it.
func checkBraces(tokens caddyfile.Dispenser) error {
	var unclosed []error
	for tokens.Next() {
		switch {
		case tokens.Val() == "{":
			unclosed = append(unclosed, tokens.Err("this { is never closed"))
		case tokens.Val() != "}":
		case len(unclosed) == 0:
			return tokens.Err("this } closes nothing")
		default:
			unclosed = unclosed[:len(unclosed)-1]
		}
	}
	if len(unclosed) > 0 {
		return unclosed[0]
	}
	return nil
}

func checkFallthrough(tokens caddyfile.Dispenser) error {
	for tokens.Next() {
		isHosts, line := tokens.Val() == "hosts", tokens.Line()
		// The arguments of hosts are a file, and then the zones that it is limited to.
		failsOthers := len(tokens.RemainingArgs()) < 2 && isHosts
		for tokens.NextBlock() {
			failsOthers = failsOthers && tokens.Val() != "fallthrough"
		}
		if failsOthers {
			return fmt.Errorf("%s:%d - this hosts block would fail all other names: "+
				"add the line fallthrough at its end", tokens.File(), line)
		}
	}
	return nil
}
