//! What every request passes through, in this order: authentication, impersonation, authorization, a deadline.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{CACHE_CONTROL, EXPECT, USER_AGENT};
use http::{HeaderName, HeaderValue, Version};
use http_body::Body;
use percent_encoding::percent_decode_str;
use pintle_access::Impersonation;
use pintle_aggregation::Api;
use pintle_authn::Client;
use pintle_object::{ApiError, Str};
use pintle_registry::{Context, Result, User, metadata};
use pintle_runtime::serve::Incoming;

use crate::negotiate::Format;
use crate::request::Request;
use crate::respond::{self, Response};
use crate::{Server, body, paths, relayed, resources};

const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");

pub(crate) async fn handle(
    server: Arc<Server>,
    client: Arc<Client>,
    from: IpAddr,
    request: http::Request<Incoming>,
) -> Response {
    let (parts, body) = request.into_parts();
    let shares_connection = parts.version < Version::HTTP_2 && !parts.headers.contains_key(EXPECT);
    let (mut request, mut body) = (Request::new(parts, from), Some(body).filter(|body| !body.is_end_stream()));
    let outcome = run(&server, &client, &mut request, &mut body).await;
    if let Some(unread) = body.filter(|_| shares_connection) {
        Box::pin(body::discard(unread)).await;
    }
    let mut response = outcome.unwrap_or_else(|error| respond::error(Format::for_errors(&request), &error));
    let headers = response.headers_mut();
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache, private"));
    let given = request.headers.remove(AUDIT_ID).filter(|id| !id.is_empty());
    headers.extend(given.or_else(|| HeaderValue::from_str(&pintle_registry::new_uid()).ok()).map(|id| (AUDIT_ID, id)));
    tracing::debug!("{} {}: {}", request.method, request.access.path, response.status().as_u16());
    response
}

async fn run(
    server: &Arc<Server>,
    client: &Client,
    request: &mut Request,
    body: &mut Option<Incoming>,
) -> Result<Response> {
    let timeout = timeout(request, server.settings.timeout)?;
    let found = server.gate.authenticate(&server.registry, client, &request.access.path, &mut request.headers).await?;
    let user = found.user;
    let user = match impersonation(request) {
        Some(wanted) => Box::pin(wanted.assume(&server.registry, &user)).await?,
        None => user,
    };
    pintle_access::require(&server.registry, &user, &request.access).await?;
    let route = async {
        if let Some(api) = external_api(server, &request.access.path) {
            Box::pin(relayed::to_api(server, &api, &user, request, body)).await
        } else if request.access.is_resource {
            let cx = context(server, user, request);
            found.warnings.into_iter().for_each(|warning| cx.warn(warning));
            resources::serve(server, cx, request, body).await
        } else {
            Box::pin(paths::serve(server, request)).await
        }
    };
    let late = || ApiError::timeout("request did not complete within the allotted timeout");
    tokio::time::timeout(timeout, route).await.map_err(|_| late())?
}

/// The other server that answers for a path, its OpenAPI document included.
fn external_api(server: &Server, path: &str) -> Option<Arc<Api>> {
    let mut segments = path.strip_prefix("/openapi/v3").unwrap_or(path).strip_prefix("/apis/")?.split('/');
    server.aggregator.table().find(segments.next()?, segments.next()?).cloned()
}

/// It covers the making of a reply's head, so a watch goes on past it.
fn timeout(request: &Request, most: Duration) -> Result<Duration> {
    match request.query.text("timeout") {
        "" => Ok(most),
        text => match pintle_runtime::duration::parse(text) {
            Ok(timeout) => Ok(if timeout.is_zero() { most } else { timeout.min(most) }),
            Err(why) => {
                Err(ApiError::bad_request(format_args!("invalid timeout specified in the request URL - {why}")))
            }
        },
    }
}

fn impersonation(request: &Request) -> Option<Impersonation> {
    let mut wanted: Option<User> = None;
    for (name, value) in &request.headers {
        let Some(part) = name.as_str().strip_prefix("impersonate-") else { continue };
        let value = Str::new(String::from_utf8_lossy(value.as_bytes()));
        match (part, part.strip_prefix("extra-")) {
            ("user" | "uid", _) if value.is_empty() => {}
            ("user", _) => wanted.get_or_insert_default().name = request.header(name).into(),
            ("uid", _) => wanted.get_or_insert_default().uid = request.header(name).into(),
            ("group", _) => wanted.get_or_insert_default().groups.push(value),
            (_, Some(key)) => {
                let key = Str::new(percent_decode_str(key).decode_utf8_lossy());
                wanted.get_or_insert_default().extra.entry(key).or_default().push(value);
            }
            _ => {}
        }
    }
    wanted.map(Impersonation)
}

fn context(server: &Server, user: Arc<User>, request: &Request) -> Context {
    let mut cx = Context::new(server.registry.clone(), user);
    (cx.name, cx.subresource) = (request.path.name.clone(), request.access.subresource.clone());
    if request.path.in_namespace {
        cx.namespace = request.access.namespace.clone();
    }
    cx.query = request.query.clone();
    if request.method != http::Method::GET {
        cx.agent = metadata::manager_of_agent(request.header(USER_AGENT));
    }
    cx
}
