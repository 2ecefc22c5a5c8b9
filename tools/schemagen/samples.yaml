# The least that upstream accepts of each resource, where a name alone will not do and a new server holds none.
# A key is a resource, or `resource.apiVersion`.
pods:
  spec: &pod {containers: [{name: a, image: a}]}
podtemplates:
  template: &template {metadata: {labels: {a: a}}, spec: *pod}
replicationcontrollers:
  spec: {template: *template}
daemonsets: &workload
  spec: {selector: {matchLabels: {a: a}}, template: *template}
deployments: *workload
replicasets: *workload
statefulsets: *workload
controllerrevisions: {data: {}}
jobs: &job
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
cronjobs:
  spec: {schedule: "@daily", jobTemplate: *job}
events.v1:
  involvedObject: {namespace: default}
persistentvolumeclaims:
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}
persistentvolumes:
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1}, hostPath: {path: /a}}
horizontalpodautoscalers:
  spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}
certificatesigningrequests:
  spec:
    signerName: example.com/a
    usages: [client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHTE1EOENBUUF3RERFS01BZ0dBMVVFQXd3QllUQXFNQVVHQXl0bGNBTWhBSWwzV3lTSEZOZUdFbFJ6aUl6QwpkN0lVcThRcnRoSlpOQmhDYVU1b0NTeEZvQUF3QlFZREsyVndBMEVBVWQvYW4yKzg3eGZ3QTdDZit3YWZPNEpXCk1BVG1Sd1Y1YVp6YnFoOGg2ckF6NDhjT1NRRndidE95R1B6R3B3M2dHa2FobjZYWFplQUU2M1d5QVhOS0FRPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
ingressclasses:
  spec: {controller: example.com/a}
ingresses:
  spec: {defaultBackend: {service: {name: a, port: {number: 1}}}}
csinodes:
  spec: {drivers: []}
csistoragecapacities: {storageClassName: a}
storageclasses: {provisioner: a}
volumeattachments:
  spec: {attacher: a, nodeName: a, source: {persistentVolumeName: a}}
volumeattributesclasses: {driverName: a, parameters: {a: a}}
validatingadmissionpolicies:
  spec:
    matchConstraints: {resourceRules: [{apiGroups: [a], apiVersions: [a], resources: [a], operations: [CREATE]}]}
    validations: [{expression: "true"}]
validatingadmissionpolicybindings:
  spec: {policyName: a, validationActions: [Audit]}
customresourcedefinitions:
  metadata: {name: samples.example.com}
  spec:
    group: example.com
    scope: Cluster
    names: {plural: samples, kind: Sample}
    versions: [{name: v1, served: false, storage: true, schema: {openAPIV3Schema: {type: object}}}]
runtimeclasses: {handler: a}
endpointslices: {addressType: IPv4}
resourceclaimtemplates:
  spec: {spec: {}}
resourceslices:
  spec: {driver: example.com, allNodes: true, pool: {name: a, resourceSliceCount: 1}}
