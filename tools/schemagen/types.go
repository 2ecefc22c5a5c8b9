package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	admission "k8s.io/api/admission/v1"
	apidiscovery "k8s.io/api/apidiscovery/v2"
	extensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensionsbeta "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	clientgo "k8s.io/client-go/kubernetes/scheme"
	registration "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	registrationbeta "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1beta1"
)

// Versions that discovery does not show, but that a server speaks or older clients ask for.
var otherVersions = []string{
	"admission.k8s.io/v1", "apidiscovery.k8s.io/v2", "apiextensions.k8s.io/v1beta1", "apiregistration.k8s.io/v1beta1",
	"discovery.k8s.io/v1beta1", "flowcontrol.apiserver.k8s.io/v1beta2", "flowcontrol.apiserver.k8s.io/v1beta3",
}

// Types that belong to no group of resources, with the apiVersion that they are sent under.
var sharedTypes = map[string][]any{
	"v1": {meta.Status{}, meta.APIGroup{}, meta.APIGroupList{}, meta.APIResourceList{}, meta.APIVersions{}},
	"meta.k8s.io/v1": {
		meta.Table{}, meta.PartialObjectMetadata{}, meta.PartialObjectMetadataList{}, meta.CreateOptions{},
		meta.DeleteOptions{}, meta.GetOptions{}, meta.ListOptions{}, meta.PatchOptions{}, meta.UpdateOptions{},
	},
	"": {meta.WatchEvent{}, meta.Patch{}, version.Info{}},
}

// Types that encode themselves, by the table's name for them.
var scalars = map[string]string{
	"resource.Quantity": "quantity", "intstr.IntOrString": "intOrString", "v1.Time": "time", "v1.MicroTime": "microTime",
	"v1.FieldsV1": "fieldsV1", "runtime.RawExtension": "rawExtension", "v1.JSON": "json", "v1beta1.JSON": "json",
	"interface {}": "json",
}

// What a server's replies show and no type does.
var observed = map[string]string{
	"StatefulSetSpec.volumeClaimTemplates": "showsKind",
	"PartialObjectMetadataList.items":      "",
	"Table.rows":                           "neverNull",
	"APIGroupList.groups":                  "neverNull",
	"APIResourceList.resources":            "neverNull",
	"APIResource.verbs":                    "neverNull",
}

var (
	typeMeta    = reflect.TypeFor[meta.TypeMeta]()
	marshaler   = reflect.TypeFor[interface{ MarshalJSON() ([]byte, error) }]()
	message     = reflect.TypeFor[interface{ Marshal() ([]byte, error) }]()
	betaVersion = regexp.MustCompile(`\.v1beta\d\.`)
)

type describer struct {
	definitions map[string]*definition
	apiVersions map[reflect.Type]string
	// The lines of each struct, by package and name.
	structs  map[string]map[string]string
	failures []error
}

// describeTypes writes the given kinds, and all that they refer to. A kind without a name stands for its whole version.
func describeTypes(kinds []schema.GroupVersionKind, definitions map[string]*definition) (string, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgo.AddToScheme, admission.AddToScheme, apidiscovery.AddToScheme,
		extensions.AddToScheme, extensionsbeta.AddToScheme, registration.AddToScheme, registrationbeta.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return "", err
	}
	for _, each := range otherVersions {
		kinds = append(kinds, schema.FromAPIVersionAndKind(each, ""))
	}
	d := describer{definitions, map[reflect.Type]string{}, map[string]map[string]string{}, nil}
	for kind, t := range scheme.AllKnownTypes() {
		wanted := slices.Contains(kinds, kind) || slices.Contains(kinds, kind.GroupVersion().WithKind(""))
		if wanted && t.PkgPath() != typeMeta.PkgPath() && kind.Kind != "List" {
			d.apiVersions[t] = kind.GroupVersion().String()
		}
	}
	for apiVersion, values := range sharedTypes {
		for _, value := range values {
			d.apiVersions[reflect.TypeOf(value)] = apiVersion
		}
	}
	byName := func(a, b reflect.Type) int { return cmp.Compare(definitionName(a), definitionName(b)) }
	for _, t := range slices.SortedFunc(maps.Keys(d.apiVersions), byName) {
		d.describe(t, &definition{})
	}

	var out strings.Builder
	for _, header := range slices.Sorted(maps.Keys(d.structs)) {
		out.WriteString("\n" + header + "\n")
		for _, name := range slices.Sorted(maps.Keys(d.structs[header])) {
			out.WriteString(d.structs[header][name])
		}
	}
	return out.String(), errors.Join(d.failures...)
}

func packageName(t reflect.Type) string {
	parent, last := path.Split(t.PkgPath())
	if last == "version" {
		return last
	}
	return path.Base(parent) + "/" + last
}

func definitionPrefix(t reflect.Type) string {
	return "io.k8s." + strings.ReplaceAll(strings.TrimPrefix(t.PkgPath(), "k8s.io/"), "/", ".")
}

func definitionName(t reflect.Type) string {
	return definitionPrefix(t) + "." + t.Name()
}

// describe records a struct. OpenAPI shows the fields of an embedded one only in the definition of the outer.
func (d *describer) describe(t reflect.Type, outer *definition) {
	header := "package " + packageName(t) + " " + definitionPrefix(t)
	if d.structs[header] == nil {
		d.structs[header] = map[string]string{}
	}
	if _, seen := d.structs[header][t.Name()]; seen {
		return
	}
	d.structs[header][t.Name()] = ""

	// A beta version is not served, so it borrows the facts of its successor.
	own := cmp.Or(d.definitions[definitionName(t)], d.definitions[betaVersion.ReplaceAllString(definitionName(t), ".v1.")])
	facts := cmp.Or(own, outer)
	either := t.Implements(marshaler)
	if either && !strings.HasPrefix(t.Name(), "JSONSchemaPropsOr") {
		d.fail("%v encodes itself", t)
	}
	var out strings.Builder
	words := []string{"struct", t.Name(), keyed("apiVersion", d.apiVersions[t]), when(either, "either"),
		when(!reflect.PointerTo(t).Implements(message), "jsonOnly")}
	line(&out, append(words, cmp.Or(own, &definition{}).structFacts()...)...)

	for index := range t.NumField() {
		field := t.Field(index)
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		number := "-"
		if parts := strings.Split(field.Tag.Get("protobuf"), ","); len(parts) > 1 {
			number = parts[1]
		}
		switch {
		case field.Type == typeMeta:
			if index != 0 || d.apiVersions[t] == "" {
				d.fail("%v has a TypeMeta, but not as a kind does", t)
			}
		case field.Anonymous && name == "":
			d.describe(field.Type, facts)
			line(&out, "  embed", number, d.typeName(field.Type, t))
		default:
			name = cmp.Or(name, field.Name)
			words := []string{"  " + name, number, d.typeName(field.Type, t)}
			words = append(words, strings.Split(options, ",")...)
			words = append(words, goFacts(t, name, field)...)
			line(&out, append(words, facts.fieldFacts(name)...)...)
			if published := facts.Properties[name]; published != nil && own == d.definitions[definitionName(t)] &&
				(published.PatchStrategy != field.Tag.Get("patchStrategy") || published.PatchMergeKey != field.Tag.Get("patchMergeKey")) {
				d.fail("%v.%s: OpenAPI and the struct's tags differ on patches", t, name)
			}
		}
	}
	d.structs[header][t.Name()] = out.String()
}

func goFacts(owner reflect.Type, name string, field reflect.StructField) []string {
	reply, isObserved := observed[owner.Name()+"."+name]
	if !isObserved && name == "items" && strings.HasSuffix(owner.Name(), "List") {
		reply = "neverNull"
	}
	var wrapped, named bool
	for t := field.Type; t.Kind() != reflect.Struct && t.Kind() != reflect.Interface; t = t.Elem() {
		named = named || t.PkgPath() != ""
		wrapped = wrapped || t.Kind() == reflect.Slice && t.Implements(message)
		if !slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, t.Kind()) {
			break
		}
		named = named || t.Kind() == reflect.Map && t.Key().PkgPath() != ""
	}
	return []string{
		reply, when(wrapped, "wrapped"), when(named, "go="+strings.TrimPrefix(field.Type.String(), "*")),
		keyed("patch", field.Tag.Get("patchStrategy")), keyed("mergeKey", field.Tag.Get("patchMergeKey")),
	}
}

func (d *describer) typeName(t, owner reflect.Type) string {
	if name, found := scalars[t.String()]; found {
		return name
	}
	switch t.Kind() {
	case reflect.Bool, reflect.Int32, reflect.Int64, reflect.Float64, reflect.String:
		return t.Kind().String()
	case reflect.Pointer:
		return "*" + d.typeName(t.Elem(), owner)
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return "bytes"
		}
		return "[]" + d.typeName(t.Elem(), owner)
	case reflect.Map:
		return "{}" + d.typeName(t.Elem(), owner)
	case reflect.Struct:
		d.describe(t, &definition{})
		return when(t.PkgPath() != owner.PkgPath(), packageName(t)+".") + t.Name()
	}
	d.fail("%v, in %v, has no form in the table", t, owner)
	return ""
}

func (d *describer) fail(format string, arguments ...any) {
	d.failures = append(d.failures, fmt.Errorf(format, arguments...))
}
