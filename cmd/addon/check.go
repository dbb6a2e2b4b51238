package addon

import (
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"

	"knarr/cmd/command"
	"knarr/internal/addon/adapt"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

type checkResult struct {
	File    string   `json:"file"`
	Objects int      `json:"objects"`
	LeftOut string   `json:"leftOut,omitempty"`
	Errors  []string `json:"errors"`
}

func check(c *cli.Context) error {
	if !c.Args().Present() {
		return errors.New("name the files or directories to check")
	}
	var results []checkResult
	problems := 0
	for _, path := range c.Args().Slice() {
		declared := map[k3sv1.ObjectKey]source.Position{}
		for _, file := range filesAt(path) {
			result := checkFile(file)
			result.Errors = append(result.Errors, conflicts(file, declared)...)
			results, problems = append(results, result), problems+len(result.Errors)
		}
	}
	err := command.Print(c, results, func(out io.Writer) error {
		for _, result := range results {
			for _, problem := range result.Errors {
				fmt.Fprintln(out, problem)
			}
			if len(result.Errors) == 0 {
				fmt.Fprintf(out, "%s: ok, objects: %d\n", result.File, result.Objects)
			}
			if result.LeftOut != "" {
				fmt.Fprintf(out, "%s: %s\n", result.File, result.LeftOut)
			}
		}
		return nil
	})
	return errors.Join(err, failures(problems))
}

// checkFile also holds the built-in kinds to their field names and types.
func checkFile(file *source.File) checkResult {
	result := checkResult{File: file.Path, Objects: len(file.Objects), LeftOut: file.LeftOut, Errors: []string{}}
	if err := file.Problem(); err != nil {
		result.Errors = append(result.Errors, problemsIn(err)...)
	}
	strict := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	for _, object := range file.Objects {
		err := live.CheckBuiltInKind(object.Kind)
		if err == nil {
			_, _, err = strict.Decode(adapt.WithoutVariables(object), nil, nil)
		}
		if err != nil && !runtime.IsNotRegisteredError(err) {
			result.Errors = append(result.Errors,
				fmt.Sprintf("%s: %s %s: %v", object.Position, object.Kind.Kind, object.Name, err))
		}
	}
	return result
}

func problemsIn(err error) (problems []string) {
	joined, isSeveral := err.(interface{ Unwrap() []error })
	if !isSeveral {
		return []string{err.Error()}
	}
	for _, one := range joined.Unwrap() {
		problems = append(problems, one.Error())
	}
	return problems
}

// conflicts adds a file's objects to those of its directory, and names the ones that were there.
func conflicts(file *source.File, declared map[k3sv1.ObjectKey]source.Position) (problems []string) {
	for _, object := range file.Objects {
		key := object.Key()
		if first, taken := declared[key]; taken {
			problems = append(problems, fmt.Sprintf("%s: %s %s: %s declares it too: remove it from one of the files",
				object.Position, object.Kind.Kind, object.Name, first))
			continue
		}
		declared[key] = object.Position
	}
	return problems
}

func failures(n int) error {
	if n == 0 {
		return nil
	}
	return fmt.Errorf("problems found: %d", n)
}
