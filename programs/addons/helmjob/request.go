package helmjob

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"helm.sh/helm/v4/pkg/postrenderer"

	"knarr/internal/addon/podsettings"
)

// Where the controller mounts the job's inputs.
const (
	valuesFiles  = "/config/values-*.yaml"
	repoCAFile   = "/config/ca-file.pem"
	repoCAFiles  = "/ca-files/[^.]*"
	contentDir   = "/chart"
	authDir      = "/auth"
	dockerConfig = "/home/klipper-helm/.docker/config.json"
	clusterCA    = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
)

// request is what the controller asks for.
type request struct {
	uninstall               bool
	name, namespace, driver string
	// chartNamespace is the HelmChart's, and namespace the release's.
	chartNamespace string
	// api is the host and port of the Kubernetes API.
	api string

	chart, repo, version                 string
	passCredentials, insecure, plainHTTP bool
	set, setString                       []string

	createNamespace, takeOwnership, forceConflicts bool
	serverSide, failurePolicy                      string
	timeout                                        time.Duration
	// pods is nil unless an AddonConfig has settings for the release's pods.
	pods postrenderer.PostRenderer

	// hash identifies this configuration; the controller looks for it on the release.
	hash string
	// expectedRevision was the release's latest when the Job was made.
	expectedRevision int
}

func parseRequest(args []string, env func(string) string) (*request, error) {
	r := &request{
		name:            env("NAME"),
		chartNamespace:  env("CHART_NAMESPACE"),
		driver:          env("HELM_DRIVER"),
		api:             net.JoinHostPort(env("KUBERNETES_SERVICE_HOST"), env("KUBERNETES_SERVICE_PORT")),
		repo:            env("REPO"),
		passCredentials: env("AUTH_PASS_CREDENTIALS") == "true",
		insecure:        env("INSECURE_SKIP_TLS_VERIFY") == "true",
		plainHTTP:       env("PLAIN_HTTP") == "true",
		forceConflicts:  env("FORCE_CONFLICTS") == "true",
		serverSide:      cmp.Or(env("SERVER_SIDE"), "auto"),
		failurePolicy:   env("FAILURE_POLICY"),
		hash:            env("CONFIG_HASH"),
	}
	r.chart = strings.ReplaceAll(env("CHART"), "%{KUBERNETES_API}%", r.api)
	if r.repo != "" {
		// The controller puts the release's name in front, as the repository's alias.
		r.chart = strings.TrimPrefix(r.chart, r.name+"/")
	}

	flags := pflag.NewFlagSet("helm", pflag.ContinueOnError)
	flags.StringVar(&r.namespace, "namespace", env("TARGET_NAMESPACE"), "")
	flags.StringVar(&r.version, "version", env("VERSION"), "")
	flags.BoolVar(&r.createNamespace, "create-namespace", false, "")
	flags.BoolVar(&r.takeOwnership, "take-ownership", false, "")
	flags.StringArrayVar(&r.set, "set", nil, "")
	flags.StringArrayVar(&r.setString, "set-string", nil, "")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	verb := strings.Join(flags.Args(), " ")
	r.uninstall = verb == "delete"
	if r.name == "" || (verb != "install" && !r.uninstall) {
		return nil, errors.New("this is not the helm command: it runs only in the Job of a HelmChart")
	}

	var err error
	r.timeout, err = time.ParseDuration(cmp.Or(env("TIMEOUT"), "300s"))
	if err != nil {
		return nil, fmt.Errorf("TIMEOUT: %w", err)
	}
	r.expectedRevision, err = strconv.Atoi(cmp.Or(env("EXPECTED_RELEASE_REVISION"), "0"))
	if err != nil {
		return nil, fmt.Errorf("EXPECTED_RELEASE_REVISION: %w", err)
	}
	if text := env(podsettings.Variable); text != "" {
		settings, err := podsettings.Parse(text)
		if err != nil {
			return nil, err
		}
		r.pods = podSetter{settings}
	}
	return r, nil
}
