//! DefaultTolerationSeconds: a pod stays five minutes on a node that is not ready or cannot be reached.

use async_trait::async_trait;
use pintle_registry::{Admit, Attempt, Operation, Result, downcast_mut};
use pintle_types::Object;
use pintle_types::core::v1::{Pod, Toleration};

const SECONDS: i64 = 300;
const TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
const EFFECT: &str = "NoExecute";

pub struct DefaultTolerationSeconds;

#[async_trait]
impl Admit for DefaultTolerationSeconds {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        matches!(attempt.operation, Operation::Create | Operation::Update) && attempt.is("", "pods", "")
    }

    async fn mutate(&self, _: &Attempt<'_>, object: Option<&mut Box<dyn Object>>) -> Result<()> {
        let Some(pod) = object.and_then(|object| downcast_mut::<Pod>(&mut **object)) else { return Ok(()) };
        for taint in TAINTS {
            let covers = |own: &Toleration| ["", taint].contains(&&*own.key) && ["", EFFECT].contains(&&*own.effect);
            if !pod.spec.tolerations.iter().any(covers) {
                pod.spec.tolerations.push(Toleration {
                    key: taint.into(),
                    operator: "Exists".into(),
                    effect: EFFECT.into(),
                    toleration_seconds: Some(SECONDS),
                    ..Toleration::default()
                });
            }
        }
        Ok(())
    }
}
