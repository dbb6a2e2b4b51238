// Package flowview asks the nodes for their connections, and makes one list of their answers.
package flowview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"knarr/internal/protocol/flow"
)

const (
	answerTime  = 10 * time.Second
	nodesAtOnce = 16
)

// View is the cluster's connections at one time.
type View struct {
	Flows []Row `json:"flows"`
	// Missing are the nodes that gave no answer, and Warnings come from those that did.
	Missing  []Note `json:"missing,omitempty"`
	Warnings []Note `json:"warnings,omitempty"`
}

// Row is a connection, or the sum of several.
type Row struct {
	flow.Flow
	// SeenBy names the nodes that reported it. Connections is set for a sum.
	SeenBy      []string `json:"seenBy"`
	Connections int      `json:"connections,omitempty"`
}

// Note is about one node.
type Note struct {
	Node    string `json:"node"`
	Message string `json:"message"`
}

// Client reaches the nodes through the API.
type Client struct{ api rest.Interface }

// NewClient needs nothing but a kubeconfig's settings.
func NewClient(api *rest.Config) (Client, error) {
	core, err := corev1.NewForConfig(api)
	if err != nil {
		return Client{}, err
	}
	return Client{core.RESTClient()}, nil
}

// Gather asks the named nodes, or all if there are none.
func (c Client) Gather(ctx context.Context, only []string) (View, error) {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return View{}, err
	}
	for _, name := range only {
		if !slices.Contains(nodes, name) {
			return View{}, fmt.Errorf("there is no node %q: the cluster has %.300s", name, strings.Join(nodes, ", "))
		}
	}
	if len(only) > 0 {
		nodes = slices.DeleteFunc(nodes, func(name string) bool { return !slices.Contains(only, name) })
	}
	reports, errs := make([]flow.Report, len(nodes)), make([]error, len(nodes))
	var asking sync.WaitGroup
	turns := make(chan struct{}, nodesAtOnce)
	for i, node := range nodes {
		turns <- struct{}{}
		asking.Go(func() {
			reports[i], errs[i] = c.report(ctx, node)
			<-turns
		})
	}
	asking.Wait()

	var view View
	var hops []*hop
	for i, node := range nodes {
		if errs[i] != nil {
			view.Missing = append(view.Missing, Note{node, errs[i].Error()})
		}
		for _, warning := range reports[i].Warnings {
			view.Warnings = append(view.Warnings, Note{node, warning})
		}
		for n := range reports[i].Sightings {
			hops = append(hops, &hop{Sighting: &reports[i].Sightings[n], node: node})
		}
	}
	view.Flows = merge(hops)
	return view, ctx.Err()
}

func (c Client) nodes(ctx context.Context) (names []string, err error) {
	result := c.api.Get().AbsPath(flow.Path).Timeout(answerTime).Do(ctx)
	switch err := result.Error(); {
	case apierrors.IsNotFound(err):
		return nil, errors.New("this cluster does not track flows: start its servers with --flows")
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w: ask for a ClusterRoleBinding to knarr:flows-reader", err)
	case err != nil:
		return nil, err
	}
	body, _ := result.Raw()
	err = json.Unmarshal(body, &names)
	return names, err
}

func (c Client) report(ctx context.Context, node string) (report flow.Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	body, err := c.api.Get().AbsPath(flow.Path, node).Stream(ctx)
	if err == nil {
		defer body.Close()
		report, err = flow.ReadReport(body)
		if err != nil {
			err = fmt.Errorf("its report cannot be read: %w", err)
		}
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("it did not answer within %s", answerTime)
	}
	return report, err
}
