package clients

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const (
	fieldManager = "widget-operator"
	finalizer    = "example.com/tidy"
)

// reconciler keeps a ConfigMap beside each widget, by server-side apply.
type reconciler struct{ client.Client }

// SetUp gives a manager the controller and the webhooks.
func SetUp(manager ctrl.Manager) error {
	hooks := ctrl.NewWebhookManagedBy(manager).For(&Widget{}).WithDefaulter(widgetHooks{}).WithValidator(widgetHooks{})
	if err := hooks.Complete(); err != nil {
		return err
	}
	controller := ctrl.NewControllerManagedBy(manager).For(&Widget{}).Owns(&corev1.ConfigMap{})
	return controller.Complete(reconciler{manager.GetClient()})
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	return ctrl.Result{}, client.IgnoreNotFound(r.reconcile(ctx, request.NamespacedName))
}

func (r reconciler) reconcile(ctx context.Context, key client.ObjectKey) error {
	widget := &Widget{}
	if err := r.Get(ctx, key, widget); err != nil {
		return err
	}
	if widget.DeletionTimestamp != nil {
		controllerutil.RemoveFinalizer(widget, finalizer)
		return r.Update(ctx, widget)
	}
	if controllerutil.AddFinalizer(widget, finalizer) {
		return r.Update(ctx, widget)
	}
	owner := applymeta.OwnerReference().WithAPIVersion(groupVersion.String()).WithKind("Widget").
		WithName(widget.Name).WithUID(widget.UID).WithController(true)
	settings := applycore.ConfigMap(key.Name, key.Namespace).WithOwnerReferences(owner).
		WithData(map[string]string{"size": strconv.Itoa(widget.Spec.Size), "colour": widget.Spec.Colour})
	if err := r.Apply(ctx, settings, client.FieldOwner(fieldManager), client.ForceOwnership); err != nil {
		return err
	}
	// An update that changes nothing must bring no event, or this would never rest.
	widget.Status.ObservedGeneration = widget.Generation
	return r.Status().Update(ctx, widget)
}
