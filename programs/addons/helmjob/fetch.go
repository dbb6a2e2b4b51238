package helmjob

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"helm.sh/helm/v4/pkg/registry"
	"helm.sh/helm/v4/pkg/repo/v1"

	"knarr/internal/base/atomicfile"
	"knarr/internal/protocol/chartjob"
	"knarr/internal/protocol/join"
)

// maxDownloadBytes is several times the largest public repository index.
const maxDownloadBytes = 256 << 20

// fetchArchive returns the packed chart, from wherever the request says.
func fetchArchive(r *request) ([]byte, error) {
	content, err := readOptional(filepath.Join(contentDir, r.name+".tgz.base64"))
	if err != nil {
		return nil, err
	}
	if len(content) > 0 {
		archive, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(content)), ""))
		if err != nil {
			return nil, fmt.Errorf("spec.chartContent: %w", err)
		}
		return archive, nil
	}
	client, clientErr := r.httpClient()
	credentials, loginErr := readLogin()
	if err := errors.Join(clientErr, loginErr); err != nil {
		return nil, err
	}
	f := &fetcher{request: r, client: client, login: credentials, dockerConfig: dockerConfig}
	standIn := chartjob.StandIn(r.chart, r.version)
	if standIn == "" {
		return f.fetch()
	}
	var noLogin login
	onServer := "https://" + r.api + join.StaticPath + "charts/" + url.PathEscape(standIn)
	if archive, absent := f.get(onServer, noLogin); absent == nil {
		return archive, nil
	}
	archive, err := f.fetch()
	if _, unreachable := errors.AsType[net.Error](err); unreachable {
		err = fmt.Errorf("with no way to the chart's repository, "+
			"put %s in server/static/charts/ and its images in agent/images/: %w", standIn, err)
	}
	return archive, err
}

type fetcher struct {
	*request
	client *http.Client
	login  login
	// dockerConfig is a file of logins for registries.
	dockerConfig string
}

func (f *fetcher) fetch() ([]byte, error) {
	switch {
	case strings.Contains(f.chart, "://"):
		return f.fromURL(f.chart, f.version, f.chart)
	case registry.IsOCI(f.repo):
		return f.fromURL(strings.TrimSuffix(f.repo, "/")+"/"+f.chart, f.version, f.repo)
	case f.repo != "":
		return f.fromRepository()
	}
	return nil, fmt.Errorf("chart %q is not a URL, so spec.repo must name its repository", f.chart)
}

func (f *fetcher) fromRepository() ([]byte, error) {
	if _, err := parseURL(f.repo); err != nil {
		return nil, err
	}
	address, err := repo.ResolveReferenceURL(f.repo, "index.yaml")
	if err != nil {
		return nil, err
	}
	content, err := f.fromURL(address, "", f.repo)
	if err != nil {
		return nil, err
	}
	// Helm reads an index only from a file.
	file := filepath.Join(os.TempDir(), "index.yaml")
	defer os.Remove(file)
	if err := atomicfile.Write(file, content, 0o600); err != nil {
		return nil, err
	}
	index, err := repo.LoadIndexFile(file)
	if err != nil {
		return nil, fmt.Errorf("spec.repo is not a chart repository: %w", err)
	}
	entry, err := index.Get(f.chart, f.version)
	if err != nil {
		return nil, fmt.Errorf("look up chart %q in the repository: %w", f.chart, err)
	}
	if len(entry.URLs) == 0 {
		return nil, fmt.Errorf("the repository gives no URL for %s %s", f.chart, entry.Version)
	}
	address, err = repo.ResolveReferenceURL(f.repo, entry.URLs[0])
	if err != nil {
		return nil, err
	}
	return f.fromURL(address, entry.Version, f.repo)
}

// fromURL downloads from a web server or a registry. The login is for the
// server of origin, the address that the user wrote.
func (f *fetcher) fromURL(address, version, origin string) ([]byte, error) {
	target, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	home, err := parseURL(origin)
	if err != nil {
		return nil, err
	}
	var credentials login
	if f.passCredentials || (target.Scheme == home.Scheme && target.Host == home.Host) {
		credentials = f.login
	}
	// A query can hold a token.
	shown := target.Scheme + "://" + target.Host + target.Path
	var content []byte
	if target.Scheme == registry.OCIScheme {
		content, err = f.pull(target, version, credentials)
	} else {
		content, err = f.get(address, credentials)
	}
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", shown, withoutURL(err))
	}
	return content, nil
}

func (f *fetcher) get(address string, credentials login) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	client := f.client
	if f.isStatic(request.URL) {
		client, err = f.clusterClient()
		if err != nil {
			return nil, err
		}
	} else if credentials != (login{}) {
		request.SetBasicAuth(credentials.username, credentials.password)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, maxDownloadBytes+1))
	if len(content) > maxDownloadBytes {
		return nil, fmt.Errorf("larger than %d MiB", maxDownloadBytes>>20)
	}
	return content, err
}

func (f *fetcher) pull(target *url.URL, version string, credentials login) ([]byte, error) {
	options := []registry.ClientOption{
		registry.ClientOptHTTPClient(f.client),
		registry.ClientOptCredentialsFile(f.dockerConfig),
		registry.ClientOptBasicAuth(credentials.username, credentials.password),
		registry.ClientOptEnableCache(true),
	}
	if f.plainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	client, err := registry.NewClient(options...)
	if err != nil {
		return nil, err
	}
	_, resolved, err := client.ValidateReference(target.String(), version, target)
	if err != nil {
		return nil, err
	}
	result, err := client.Pull(resolved.Host + "/" + strings.TrimPrefix(resolved.Path, "/"))
	if err != nil {
		return nil, err
	}
	return result.Chart.Data, nil
}

func parseURL(address string) (*url.URL, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("the chart's address is not a URL: %w", withoutURL(err))
	}
	return parsed, nil
}

// withoutURL drops the address that Go quotes in errors, credentials and all.
func withoutURL(err error) error {
	if quoted, ok := errors.AsType[*url.Error](err); ok {
		return quoted.Err
	}
	return err
}
