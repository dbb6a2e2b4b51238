package install

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
)

// FromInput as the only argument says that the others come on standard input.
const FromInput = "--from-stdin"

// invocation travels through a pipe, since sudo logs arguments and drops variables.
type invocation struct {
	Arguments []string
	Variables map[string]string
}

// AsRoot runs the install through sudo or doas, and returns its exit code.
func AsRoot(ctx context.Context, arguments []string) (int, error) {
	call := invocation{Arguments: arguments, Variables: map[string]string{}}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if strings.Contains(name, "KNARR_") || strings.Contains(name, "K3S_") || isForService(name) {
			call.Variables[name] = value
		}
	}
	input, err := json.Marshal(call)
	self, selfErr := os.Executable()
	if err := errors.Join(err, selfErr); err != nil {
		return 1, err
	}
	for _, program := range []string{"sudo", "doas"} {
		cmd := exec.CommandContext(ctx, program, self, "install", FromInput)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), os.Stdout, os.Stderr
		if err := cmd.Run(); cmd.ProcessState != nil {
			return cmd.ProcessState.ExitCode(), nil
		} else if !errors.Is(err, exec.ErrNotFound) {
			return 1, err
		}
	}
	return 1, errors.New("installing needs root, and this host has neither sudo nor doas: run it as root")
}

// ReadInvocation sets the variables that AsRoot has sent, and returns the arguments.
func ReadInvocation(input io.Reader) ([]string, error) {
	var call invocation
	err := json.NewDecoder(io.LimitReader(input, 8<<20)).Decode(&call)
	for name, value := range call.Variables {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return call.Arguments, err
}
