package bundle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"knarr/internal/host"
	"knarr/internal/protocol/chartjob"
	"knarr/internal/release/payload"
)

// renderer runs the add-on program, which it unpacks for the first chart.
type renderer struct{ program *os.File }

func (r *renderer) close() {
	if r.program != nil {
		r.program.Close()
	}
}

func (r *renderer) run(ctx context.Context, request chartjob.Request) (result chartjob.Result, err error) {
	if r.program == nil {
		err = payload.WithAddonProgram(func(code io.Reader) (err error) {
			r.program, err = host.MemoryProgram(chartjob.RenderProgram, code)
			return err
		})
	}
	input, inputErr := json.Marshal(request)
	scratch, scratchErr := os.MkdirTemp("", "knarr-chart-")
	defer os.RemoveAll(scratch)
	if err := errors.Join(err, inputErr, scratchErr); err != nil {
		return result, err
	}
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, host.FDPath(r.program))
	cmd.Args, cmd.Env = []string{chartjob.RenderProgram}, append(os.Environ(), "TMPDIR="+scratch)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaint
	output, err := cmd.Output()
	if err != nil {
		message := strings.TrimPrefix(strings.TrimSpace(complaint.String()), "Error: ")
		return result, errors.New(cmp.Or(message, err.Error()))
	}
	return result, json.Unmarshal(output, &result)
}

// documentsOf is as lenient as Helm with what a chart prints.
func documentsOf(manifests string) (documents [][]byte, err error) {
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}
