//! From one version of a custom resource to another: by changing only its apiVersion, or by asking a webhook.
//!
//! Either way the result is pruned by the schema of its new version, and gets none of that version's defaults.

use std::sync::{Arc, Weak};
use std::time::Duration;

use pintle_object::{ApiError, Str, Value, json};
use pintle_registry::{Registry, Result};
use pintle_types::apiextensions::v1::CustomResourceDefinitionSpec;
use pintle_webhook::{Caller, Dialing, REVIEW_VERSIONS, client_config};

use super::Defined;
use super::review::{Review, type_of};
use crate::definition::conversion::webhook;

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Webhook {
    caller: Caller,
    /// The first of the definition's choices that can be sent.
    review_version: Option<Str>,
    /// It knows where services are. It also owns this, by way of the endpoints.
    registry: Weak<Registry>,
}

impl Webhook {
    /// `None` if the definition has none.
    pub fn new(registry: &Arc<Registry>, dialing: &Dialing, spec: &CustomResourceDefinitionSpec) -> Option<Webhook> {
        let webhook = webhook(spec)?;
        let mut choices = webhook.conversion_review_versions.iter();
        Some(Webhook {
            caller: Caller::new(client_config(webhook.client_config.as_ref()?), dialing),
            review_version: choices.find(|version| REVIEW_VERSIONS.contains(&version.as_str())).cloned(),
            registry: Arc::downgrade(registry),
        })
    }

    async fn convert(&self, tree: &Value, api_version: &str) -> Result<Value, String> {
        let registry = self.registry.upgrade().ok_or("failed: the server is stopping")?;
        let version = self.review_version.as_ref().ok_or("failed: no supported conversion review versions")?;
        let review = Review::new(version, tree, api_version);
        let answer = self.caller.call(&registry, json::to_vec(&review.question()).into(), PATIENCE).await;
        let answer = answer.and_then(|answer| json::parse(&answer).map_err(|why| why.to_string()));
        review.outcome(&answer.map_err(|why| format!("failed: {why}"))?)
    }
}

impl Defined {
    /// As [`Defined::convert_at_once`], but unpruned. That is how upstream's managed fields see another version.
    pub(super) fn relabelled_only(&self, tree: &Value, api_version: &str) -> Option<Value> {
        if self.webhook.is_some() {
            return self.convert_at_once(tree, api_version);
        }
        let mut fields = tree.as_map()?.clone();
        fields.insert("apiVersion", api_version);
        Some(fields.into())
    }

    /// `None` if it takes the webhook.
    pub(super) fn convert_at_once(&self, tree: &Value, api_version: &str) -> Option<Value> {
        if tree["apiVersion"].as_str() == Some(api_version) {
            return Some(tree.clone());
        }
        // What a new object's fields are compared with has nothing to convert.
        let is_blank = |(name, value): (&Str, &Value)| {
            name == "apiVersion"
                || name == "kind"
                || (name == "metadata" && value.as_map().is_none_or(|it| it.is_empty()))
        };
        let is_empty = tree.as_map().is_none_or(|fields| fields.iter().all(is_blank));
        (self.webhook.is_none() || is_empty).then(|| self.relabelled(tree.clone(), api_version))
    }

    pub(super) async fn convert(&self, tree: &Value, api_version: &str) -> Result<Value> {
        let converted = match (self.convert_at_once(tree, api_version), &self.webhook) {
            (None, Some(webhook)) => Box::pin(webhook.convert(tree, api_version)).await,
            (converted, _) => return Ok(converted.unwrap_or_default()),
        };
        let failed = |why| ApiError::unknown(format_args!("conversion webhook for {} {why}", type_of(tree)));
        Ok(self.relabelled(converted.map_err(failed)?, api_version))
    }

    fn relabelled(&self, mut tree: Value, api_version: &str) -> Value {
        tree.as_map_mut().map(|fields| fields.insert("apiVersion", api_version));
        if let Some(schema) = self.schema_for(&tree) {
            schema.prune(&mut tree);
        }
        tree
    }
}
