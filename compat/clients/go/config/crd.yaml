apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                size: {type: integer, default: 1, maximum: 10}
                colour:
                  type: string
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: the paint is dry}
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
