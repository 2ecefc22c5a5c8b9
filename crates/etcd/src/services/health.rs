//! gRPC's own health checks. The only service that they know is the whole server, whose name is empty.

use futures_util::{StreamExt, stream};
use pintle_etcd_proto::health::health_check_response::ServingStatus;
use pintle_etcd_proto::health::{HealthCheckRequest, HealthCheckResponse};

use crate::call::Call;
use crate::methods::Messages;
use crate::status::{Code, Result};

pub async fn check(_: Call, request: HealthCheckRequest) -> Result<HealthCheckResponse> {
    if !request.service.is_empty() {
        return Err(Code::NotFound.says("unknown service"));
    }
    Ok(HealthCheckResponse { status: ServingStatus::Serving.into() })
}

/// The status never changes: a server that stops serving ends the stream.
pub async fn watch(_: Call, request: HealthCheckRequest) -> Result<Messages<HealthCheckResponse>> {
    let status = if request.service.is_empty() { ServingStatus::Serving } else { ServingStatus::ServiceUnknown };
    Ok(stream::iter([Ok(HealthCheckResponse { status: status.into() })]).chain(stream::pending()).boxed())
}
