package usage

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
)

// cluster has nodes that behave as their names say. Each kubelet reports the pods in its summary.
type cluster struct {
	*kubelets
	summary stats.Summary

	counting sync.Mutex
	asked    map[string]int
}

func newCache[T any](t *testing.T, objects ...T) cache.Indexer {
	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	for _, object := range objects {
		if err := indexer.Add(object); err != nil {
			t.Fatal(err)
		}
	}
	return indexer
}

func newCluster(t *testing.T) *cluster {
	var nodes []*corev1.Node
	for _, name := range []string{"good", "other", "slow", "hung", "refusing", "garbled", "silent"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}}
		if name == "silent" {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		}
		nodes = append(nodes, node)
	}
	root := container("", 0, 100, 250e6, 1<<30)
	c := &cluster{asked: map[string]int{}, summary: stats.Summary{Node: stats.NodeStats{CPU: root.CPU, Memory: root.Memory}}}
	c.kubelets = newKubelets(listers.NewNodeLister(newCache(t, nodes...)), c.answer)
	return c
}

func (c *cluster) answer(ctx context.Context, node, _ string) (*http.Response, error) {
	c.counting.Lock()
	c.asked[node]++
	c.counting.Unlock()
	body, err := json.Marshal(c.summary)
	switch node {
	case "slow":
		<-time.After(2 * patience)
	case "hung":
		<-ctx.Done()
		return nil, ctx.Err()
	case "refusing":
		return &http.Response{StatusCode: http.StatusForbidden, Status: "403 Forbidden", Body: http.NoBody}, nil
	case "garbled":
		body = body[:len(body)/2]
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, err
}

func TestABadNodeSparesTheRest(t *testing.T) {
	for _, test := range []struct {
		node, problem string
		wait          time.Duration
	}{
		{"hung", "not answered yet", patience},
		{"refusing", "403 Forbidden", 0},
		{"garbled", "unexpected EOF", 0},
		{"silent", "stopped reporting", 0},
		{"deleted", "not found", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, start := newCluster(t), time.Now()
			// Only the first request waits.
			for range 2 {
				results := c.read(t.Context(), []string{test.node, "good"})
				err := results[test.node].err
				if results["good"].node == nil || err == nil || !strings.Contains(err.Error(), test.problem) {
					t.Errorf("%s: got %v", test.node, results)
				}
			}
			<-time.After(fetchTimeout + freshFor)
			start = start.Add(fetchTimeout + freshFor)
			c.read(t.Context(), []string{test.node, "good"})
			if waited := time.Since(start); waited != test.wait {
				t.Errorf("%s: three requests waited %s", test.node, waited)
			}
			<-time.After(2 * fetchTimeout)
		})
	}
}

func TestASlowNodeServesTheNextRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		for i, want := range []bool{false, true, true} {
			if found := c.read(t.Context(), []string{"slow"})["slow"]; (found.node != nil) != want {
				t.Errorf("request %d got %v", i, found)
			}
			<-time.After(2 * freshFor)
		}
	})
}

func TestOnlyRequestsCauseReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		for range 2 {
			var requests sync.WaitGroup
			for range 5 {
				requests.Go(func() { c.read(t.Context(), []string{"good"}) })
			}
			requests.Wait()
			<-time.After(freshFor)
		}
		<-time.After(keepFor)
		c.mu.Lock()
		defer c.mu.Unlock()
		if !maps.Equal(c.asked, map[string]int{"good": 2}) || len(c.states) > 0 {
			t.Errorf("it asked %v, and still holds %v", c.asked, c.states)
		}
	})
}
