// Package clients is a small operator. Its tests run it, and other Go clients, on envtest.
package clients

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

var groupVersion = schema.GroupVersion{Group: "example.com", Version: "v1"}

// Widget is the custom resource of config/crd.yaml.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              WidgetSpec   `json:"spec"`
	Status            WidgetStatus `json:"status,omitzero"`
}

type WidgetSpec struct {
	Size   int    `json:"size,omitempty"`
	Colour string `json:"colour,omitempty"`
}

type WidgetStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Widget `json:"items"`
}

func (w *Widget) DeepCopyObject() runtime.Object {
	out := *w
	w.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	return &out
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	out := &WidgetList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopyObject().(*Widget))
	}
	return out
}

func init() {
	scheme.Scheme.AddKnownTypes(groupVersion, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(scheme.Scheme, groupVersion)
}

// widgetHooks are the two webhooks of config/webhooks.yaml.
type widgetHooks struct{}

func (widgetHooks) Default(_ context.Context, object runtime.Object) error {
	if widget := object.(*Widget); widget.Spec.Colour == "" {
		widget.Spec.Colour = "grey"
	}
	return nil
}

func (widgetHooks) ValidateCreate(_ context.Context, object runtime.Object) (admission.Warnings, error) {
	if object.(*Widget).Spec.Colour == "plaid" {
		return nil, errors.New("plaid is not a colour")
	}
	return nil, nil
}

func (widgetHooks) ValidateUpdate(_ context.Context, old, object runtime.Object) (admission.Warnings, error) {
	if object.(*Widget).Spec.Size < old.(*Widget).Spec.Size {
		return nil, errors.New("a widget cannot shrink")
	}
	return nil, nil
}

func (widgetHooks) ValidateDelete(context.Context, runtime.Object) (admission.Warnings, error) {
	return nil, nil
}
