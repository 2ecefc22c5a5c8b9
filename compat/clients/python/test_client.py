"""The official Python client against the server that KUBECONFIG names."""

import json
import tempfile
import unittest
from pathlib import Path

from kubernetes import client, config, dynamic, watch

POD = {"containers": [{"name": "a", "image": "a", "resources": {"limits": {"cpu": "0.5"}}}]}


class Client(unittest.TestCase):
    def setUp(self):
        self.api = self.enterContext(config.new_client_from_config())
        self.core = client.CoreV1Api(self.api)
        self.ns = self.core.create_namespace({"metadata": {"generateName": "python-"}}).metadata.name

    def refusal(self, call, *arguments):
        with self.assertRaises(client.ApiException) as caught:
            call(*arguments)
        return caught.exception.status, json.loads(caught.exception.body)["reason"]

    def test_replies_have_every_field_that_the_models_require(self):
        self.assertEqual(client.VersionApi(self.api).get_code().major, "1")
        self.assertIn("apps", [group.name for group in client.ApisApi(self.api).get_api_versions().groups])
        self.assertIn("pods", [resource.name for resource in self.core.get_api_resources().resources])
        self.assertEqual(self.core.read_namespaced_service("kubernetes", "default").spec.ports[0].port, 443)
        roles = client.RbacAuthorizationV1Api(self.api).list_cluster_role().items
        self.assertIn("cluster-admin", [role.metadata.name for role in roles])

    def test_defaults_patches_and_refusals(self):
        apps, labels = client.AppsV1Api(self.api), {"app": "a"}
        made = apps.create_namespaced_deployment(self.ns, {"metadata": {"name": "a"}, "spec": {
            "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": POD}}})
        self.assertEqual(made.spec.strategy.rolling_update.max_surge, "25%")
        self.assertEqual(made.spec.template.spec.containers[0].resources.limits, {"cpu": "500m"})

        strategic = {"spec": {"template": {"spec": {"containers": [{"name": "b", "image": "b"}]}}}}
        patched = apps.patch_namespaced_deployment("a", self.ns, strategic)
        self.assertEqual([each.name for each in patched.spec.template.spec.containers], ["b", "a"])
        patched = apps.patch_namespaced_deployment("a", self.ns, [{"op": "add", "path": "/spec/replicas", "value": 2}])
        self.assertEqual((patched.spec.replicas, patched.metadata.generation), (2, 3))

        self.assertEqual(self.refusal(apps.replace_namespaced_deployment, "a", self.ns, made), (409, "Conflict"))
        patched.spec.replicas = -1
        self.assertEqual(self.refusal(apps.replace_namespaced_deployment, "a", self.ns, patched), (422, "Invalid"))
        self.assertEqual(apps.delete_namespaced_deployment("a", self.ns).status, "Success")
        self.assertEqual(self.refusal(apps.read_namespaced_deployment, "a", self.ns), (404, "NotFound"))

    def test_a_watch_resumes_from_a_version(self):
        since = self.core.create_namespaced_secret(self.ns, {"metadata": {"name": "a"}}).metadata.resource_version
        self.core.patch_namespaced_secret("a", self.ns, {"stringData": {"k": "é"}})
        self.core.create_namespaced_secret(self.ns, {"metadata": {"name": "b"}})
        self.core.delete_namespaced_secret("a", self.ns)
        watcher, seen = watch.Watch(), []
        for event in watcher.stream(self.core.list_namespaced_secret, self.ns, resource_version=since,
                                    timeout_seconds=60):
            seen.append((event["type"], event["object"].metadata.name, event["object"].data))
            if event["type"] == "DELETED":
                watcher.stop()
        self.assertEqual(seen, [("MODIFIED", "a", {"k": "w6k="}), ("ADDED", "b", None),
                                ("DELETED", "a", {"k": "w6k="})])

    def test_the_dynamic_client_discovers_and_applies(self):
        cache = Path(self.enterContext(tempfile.TemporaryDirectory())) / "discovery.json"
        maps = dynamic.DynamicClient(self.api, cache_file=cache).resources.get(api_version="v1", kind="ConfigMap")
        for manager in ("one", "two"):
            body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {manager: "x"}}
            applied = maps.server_side_apply(body=body, namespace=self.ns, field_manager=manager)
        self.assertEqual(applied.to_dict()["data"], {"one": "x", "two": "x"})
        self.assertEqual({entry.manager for entry in applied.metadata.managedFields}, {"one", "two"})


if __name__ == "__main__":
    unittest.main()
