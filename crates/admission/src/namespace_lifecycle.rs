//! NamespaceLifecycle: objects live in a namespace that exists, and none is added to one that is going.

use async_trait::async_trait;
use pintle_registry::{Admit, Attempt, Operation, Result};
use pintle_types::Object;

const IMMORTAL: &[&str] = &["default", "kube-system", "kube-public"];

pub struct NamespaceLifecycle;

#[async_trait]
impl Admit for NamespaceLifecycle {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        match attempt.operation {
            Operation::Delete => attempt.is("", "namespaces", ""),
            // A review must not tell whether a namespace exists.
            Operation::Create | Operation::Update => {
                attempt.resource.namespaced
                    && !attempt.cx.namespace.is_empty()
                    && !attempt.is("authorization.k8s.io", "localsubjectaccessreviews", "")
            }
            Operation::Connect => false,
        }
    }

    async fn mutate(&self, attempt: &Attempt<'_>, object: Option<&mut Box<dyn Object>>) -> Result<()> {
        if attempt.operation == Operation::Delete {
            return match IMMORTAL.contains(&attempt.name) {
                true => Err(attempt.forbid(None, "this namespace may not be deleted")),
                false => Ok(()),
            };
        }
        let name = &attempt.cx.namespace;
        let namespace = crate::common::namespace(attempt).await?;
        if attempt.operation == Operation::Create && namespace.status.phase == "Terminating" {
            let why = format!("unable to create new content in namespace {name} because it is being terminated");
            let cause = format!("namespace {name} is being terminated");
            let error = attempt.forbid(object.map(|object| &**object), why);
            return Err(error.with_cause("NamespaceTerminating", cause, "metadata.namespace"));
        }
        Ok(())
    }
}
