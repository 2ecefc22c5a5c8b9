package clients

import (
	"context"
	"log"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// How long a test waits for what must happen. No test waits for something not to.
const patience = time.Minute

var (
	env = &envtest.Environment{
		CRDDirectoryPaths:        []string{"config/crd.yaml"},
		ErrorIfCRDPathMissing:    true,
		WebhookInstallOptions:    envtest.WebhookInstallOptions{Paths: []string{"config/webhooks.yaml"}},
		ControlPlaneStartTimeout: 2 * patience,
	}
	direct    client.Client
	clientset *kubernetes.Clientset
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	// Upstream does not start without it where there is no default route.
	if address := os.Getenv("ADVERTISE_ADDRESS"); address != "" {
		env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", address)
	}
	config, err := env.Start()
	if err != nil {
		log.Fatalf("starting envtest: %v (stopping: %v)", err, env.Stop())
	}
	direct, clientset = must(client.New(config, client.Options{})), kubernetes.NewForConfigOrDie(config)
	m.Run()
	if err := env.Stop(); err != nil {
		log.Fatalf("stopping envtest: %v", err)
	}
}

// The Makefile points KUBEBUILDER_ASSETS at upstream's programs, whichever are wanted.
func TestTheWantedProgramsRun(t *testing.T) {
	wanted := os.Getenv("WANT_PINTLE") == "true"
	served := must(clientset.Discovery().ServerVersion()).GitVersion
	store := string(must(exec.Command(env.ControlPlane.Etcd.Path, "--version").Output()))
	for _, version := range []string{served, store} {
		if strings.Contains(version, "pintle") != wanted {
			t.Errorf("WANT_PINTLE is %v, but the version is %q", wanted, version)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	probe := func(context.Context) (bool, error) { return holds(), nil }
	if wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, patience, true, probe) != nil {
		t.Fatalf("waited in vain for %s", what)
	}
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing arrived")
	}
	return value
}

func newNamespace(t *testing.T) string {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	ok(t, direct.Create(t.Context(), namespace))
	return namespace.Name
}
