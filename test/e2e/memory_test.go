//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/test/lab"
)

// testShortMemory cannot make the host thrash, since the program's pages are cached outside its limit.
func testShortMemory(t *testing.T, host *lab.Host, server *lab.Process) {
	const noLimit = 1 << 20
	defer host.LimitMemory(noLimit)
	leave := func(mebibytes int) { host.LimitMemory(int(host.Memory().Anonymous>>20) + mebibytes) }
	core := host.Client().CoreV1()
	create := func(size int) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "memory-"}, Data: map[string][]byte{"a": make([]byte, size)}}
		secret.Labels = map[string]string{"memory": ""}
		return core.RESTClient().Post().Namespace("default").Resource("secrets").Body(secret).MaxRetries(0).Do(t.Context()).Error()
	}

	leave(250)
	host.Run("sh", "-ec", "head -c 300M /dev/zero >/opt/cached; sync /opt/cached")
	assertEqual(t, "a large write on a host full of page cache", create(1<<20), nil)
	assertLacks(t, host.TryRun("knarr", "status").Output(), "add memory")
	host.Remove("/opt/cached")

	var refusal error
	lab.Eventually(t, "a refusal", func() error {
		leave(80)
		refusal = create(1 << 20)
		if _, delayed := apierrors.SuggestsClientDelay(refusal); !delayed || !apierrors.IsTooManyRequests(refusal) {
			return fmt.Errorf("the answer is %w", refusal)
		}
		return nil
	})
	assertContains(t, refusal.Error(), "too little memory", "a cgroup's limit", "add memory")
	assertContains(t, host.TryRun("knarr", "status").Output(), "refuses large writes", "add memory")
	server.For(t).WaitForLog("the API refuses large writes, because memory is short")
	assertEqual(t, "a small write", create(1<<10), nil)
	assertEqual(t, "a delete", core.Secrets("default").DeleteCollection(t.Context(),
		metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "memory"}), nil)

	host.LimitMemory(noLimit)
	lab.Eventually(t, "large writes again", func() error { return create(1 << 20) })
}
