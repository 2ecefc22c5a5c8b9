//! From one version of a custom resource to another: by changing only its apiVersion, or by asking a webhook.
//!
//! Either way the result is pruned by the schema of its new version, and gets none of that version's defaults.

use std::sync::Arc;

use pintle_object::{ApiError, Value};
use pintle_registry::{Registry, Result};
use pintle_types::apiextensions::v1::CustomResourceDefinitionSpec;

use super::Defined;
use crate::definition::conversion::webhook;

pub(super) struct Converter {
    has_webhook: bool,
}

impl Converter {
    pub fn new(_: &Arc<Registry>, spec: &CustomResourceDefinitionSpec) -> Converter {
        Converter { has_webhook: webhook(spec).is_some() }
    }
}

impl Defined {
    /// `None` if it takes the webhook.
    pub(super) fn convert_at_once(&self, tree: &Value, api_version: &str) -> Option<Value> {
        if tree["apiVersion"].as_str() == Some(api_version) {
            return Some(tree.clone());
        }
        (!self.converter.has_webhook).then(|| self.relabelled(tree.clone(), api_version))
    }

    pub(super) async fn convert(&self, tree: &Value, api_version: &str) -> Result<Value> {
        self.convert_at_once(tree, api_version)
            .ok_or_else(|| ApiError::internal("conversion webhooks are not supported"))
    }

    fn relabelled(&self, mut tree: Value, api_version: &str) -> Value {
        tree.as_map_mut().map(|fields| fields.insert("apiVersion", api_version));
        if let Some(schema) = self.schema_for(&tree) {
            schema.prune(&mut tree);
        }
        tree
    }
}
