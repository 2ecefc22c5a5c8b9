//! The bytes of a custom resource: JSON in the storage version, and JSON in the served one.

use pintle_object::{ApiError, Value, json};
use pintle_storage::{Content, Draft};
use pintle_types::Object;

use super::Codec;
use crate::{Custom, Result, Untyped};

impl Codec {
    pub(super) async fn draft_custom(&self, custom: &dyn Custom, tree: Value) -> Result<Draft> {
        let tree = custom.convert(&tree, &self.layout.api_version).await?;
        let mut stored = json::to_vec(&tree);
        stored.push(b'\n');
        Ok(Draft::new(stored.into(), self.serve_custom(custom, tree).await?))
    }

    /// What a stored tree is served as.
    pub(super) async fn serve_custom(&self, custom: &dyn Custom, stored: Value) -> Result<Content> {
        let Some(api_version) = stored["apiVersion"].as_str() else {
            return Err(ApiError::internal("a stored object has no apiVersion"));
        };
        let outdated = api_version != self.layout.api_version;
        let object = Untyped::new(&custom.convert(&custom.restore(stored), &self.api_version).await?);
        Ok(Content { outdated, ..self.content(&object, json::to_vec(&object.to_tree())) })
    }
}
