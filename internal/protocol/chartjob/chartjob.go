// Package chartjob defines what knarr asks of the add-on program, which alone
// links Helm, to see a chart's objects without a cluster.
package chartjob

import "strings"

// RenderProgram is the name under which the program reads a Request from its
// standard input and writes a Result.
const RenderProgram = "helm-render"

// ExitRefused is the exit code of a Job whose next attempt would fail in the same way.
const ExitRefused = 65

// Request is a HelmChart with all that it refers to.
type Request struct {
	Release, Namespace, KubeVersion string

	// Archive, if set, stands in for the next three.
	Archive              []byte
	Chart, Repo, Version string

	Username, Password                   string
	PassCredentials, Insecure, PlainHTTP bool
	// CAs, ClientCert and ClientKey are PEM.
	CAs                   []byte
	ClientCert, ClientKey []byte
	DockerConfig          []byte

	// Values are YAML, weakest first. Set and SetString are Helm's flags.
	Values         []string
	Set, SetString []string
}

// Result is the rendered chart.
type Result struct {
	// Manifests include the hooks, but not the tests.
	Manifests string
	// Archive is the chart as it was downloaded.
	Archive []byte
}

// StandIn names the file in server/static/charts that is used in place of a
// repository's chart, or returns "" for a chart that can have none.
func StandIn(chart, version string) string {
	isURL := strings.Contains(chart, "://") && !strings.HasPrefix(chart, "oci://")
	if version == "" || isURL || strings.ContainsAny(version, "^~*<>=|, /") {
		return ""
	}
	return chart[strings.LastIndex(chart, "/")+1:] + "-" + version + ".tgz"
}
