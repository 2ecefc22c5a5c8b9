package clients

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

func newConfigMap(namespace, name string, labels map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels}}
}

func TestInformersSeeEachChangeOnceAndInOrder(t *testing.T) {
	resource := corev1.SchemeGroupVersion.WithResource("configmaps")
	chosen := func(options *metav1.ListOptions) { options.LabelSelector = "chosen" }
	typed := func(contentType string) func(string) cache.SharedIndexInformer {
		return func(namespace string) cache.SharedIndexInformer {
			config := rest.CopyConfig(env.Config)
			config.ContentType = contentType
			return informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(config), 0,
				informers.WithNamespace(namespace), informers.WithTweakListOptions(chosen)).
				Core().V1().ConfigMaps().Informer()
		}
	}
	for name, newInformer := range map[string]func(string) cache.SharedIndexInformer{
		"json":     typed(runtime.ContentTypeJSON),
		"protobuf": typed(runtime.ContentTypeProtobuf),
		"dynamic": func(namespace string) cache.SharedIndexInformer {
			from := dynamic.NewForConfigOrDie(env.Config)
			return dynamicinformer.NewFilteredDynamicInformer(from, resource, namespace, 0, nil, chosen).Informer()
		},
		"metadata": func(namespace string) cache.SharedIndexInformer {
			from := metadata.NewForConfigOrDie(env.Config)
			return metadatainformer.NewFilteredMetadataInformer(from, resource, namespace, 0, nil, chosen).Informer()
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, namespace, events := t.Context(), newNamespace(t), make(chan string, 100)
			note := func(what string, object any) {
				seen := must(meta.Accessor(object))
				events <- fmt.Sprint(what, " ", seen.GetName(), " ", seen.GetLabels()["chosen"])
			}
			informer := newInformer(namespace)
			must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
				AddFunc:    func(object any) { note("add", object) },
				UpdateFunc: func(_, object any) { note("update", object) },
				DeleteFunc: func(object any) { note("delete", object) },
			}))
			a, b := newConfigMap(namespace, "a", map[string]string{"chosen": "1"}), newConfigMap(namespace, "b", nil)
			ok(t, direct.Create(ctx, a))
			go informer.RunWithContext(ctx)
			equal(t, next(t, events), "add a 1")

			ok(t, direct.Create(ctx, b))
			ok(t, direct.Patch(ctx, a, mergePatch(`{"metadata":{"labels":{"chosen":"2"}}}`)))
			ok(t, direct.Patch(ctx, b, mergePatch(`{"metadata":{"labels":{"chosen":"3"}}}`)))
			ok(t, direct.Patch(ctx, a, mergePatch(`{"metadata":{"labels":null}}`)))
			ok(t, direct.Delete(ctx, a))
			ok(t, direct.Delete(ctx, b))
			for _, want := range []string{"update a 2", "add b 3", "delete a 2", "delete b 3"} {
				equal(t, next(t, events), want)
			}
			equal(t, informer.GetStore().ListKeys(), []string{})
		})
	}
}

func TestPagesAreOfOneSnapshot(t *testing.T) {
	namespace, chosen, pages := newNamespace(t), map[string]string{"chosen": ""}, 0
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		ok(t, direct.Create(t.Context(), newConfigMap(namespace, name, chosen)))
	}
	lister := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if pages++; pages == 2 {
			ok(t, direct.Delete(ctx, newConfigMap(namespace, "d", nil)))
			ok(t, direct.Create(ctx, newConfigMap(namespace, "f", chosen)))
		}
		return clientset.CoreV1().ConfigMaps(namespace).List(ctx, options)
	})
	list, _, err := lister.List(t.Context(), metav1.ListOptions{Limit: 2, LabelSelector: "chosen"})
	ok(t, err)
	names := ""
	for _, item := range must(meta.ExtractList(list)) {
		names += item.(*corev1.ConfigMap).Name
	}
	equal(t, names, "abcde")
	equal(t, pages, 3)
}
