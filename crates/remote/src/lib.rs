//! Any etcd, reached over gRPC, as the API server's [`Backend`].
//!
//! A store that is away is waited for. A read is tried until it is answered; a write only until it may have been
//! received, since a second try would find the first one's result and report a conflict.

mod feed;
mod members;
mod revisions;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use members::{Members, Repeat};
use pintle_client::ClientTls;
use pintle_etcd_proto::etcdserverpb::compare::{CompareTarget, TargetUnion};
use pintle_etcd_proto::etcdserverpb::request_op::Request;
use pintle_etcd_proto::etcdserverpb::response_op::Response;
use pintle_etcd_proto::etcdserverpb::{self as pb, ResponseHeader};
use pintle_etcd_proto::mvccpb::KeyValue;
use pintle_storage::{Backend, Commit, Feed, Page, Record, Revision, Span, StoreError, Write};
use revisions::Revisions;

const RANGE: &str = "/etcdserverpb.KV/Range";

pub struct Remote {
    members: Arc<Members>,
    revisions: Arc<Revisions>,
}

impl Remote {
    /// `root` is what the server's keys begin with. Nothing is dialled yet.
    pub fn new(urls: &[String], tls: &ClientTls, root: &str) -> Result<Remote, String> {
        let members = Arc::new(Members::new(urls, tls)?);
        Ok(Remote { revisions: Revisions::start(members.clone(), format!("{root}/health").into()), members })
    }

    /// Returns, with a sentence, once the store has lost writes that it acknowledged, as when it is restored from a
    /// backup. Whatever was cached is then wrong, and the server must end.
    pub async fn went_back(&self) -> String {
        self.revisions.went_back().await
    }
}

fn revision_of(header: Option<ResponseHeader>) -> Revision {
    header.map_or(0, |header| header.revision)
}

fn record(kv: KeyValue) -> Record {
    Record { key: kv.key, value: kv.value, revision: kv.mod_revision }
}

#[async_trait]
impl Backend for Remote {
    async fn revision(&self) -> Result<Revision, StoreError> {
        self.revisions.current().await
    }

    async fn range(&self, span: Span, limit: usize, at: Option<Revision>) -> Result<Page, StoreError> {
        let (limit, revision) = (limit.try_into().unwrap_or(0), at.unwrap_or(0));
        let request = pb::RangeRequest { key: span.start, range_end: span.end, limit, revision, ..Default::default() };
        let found: pb::RangeResponse = self.members.call(RANGE, &request, Repeat::Always).await?;
        let (records, count) = (found.kvs.into_iter().map(record).collect(), found.count.try_into().unwrap_or(0));
        Ok(Page { revision: revision_of(found.header), records, count })
    }

    async fn get(&self, key: Bytes) -> Result<Option<Record>, StoreError> {
        let request = pb::RangeRequest { key, ..Default::default() };
        let mut found: pb::RangeResponse = self.members.call(RANGE, &request, Repeat::Always).await?;
        Ok(found.kvs.pop().map(record))
    }

    async fn commit(&self, Write { key, expected, value, lease }: Write) -> Result<Commit, StoreError> {
        let only = |request| vec![pb::RequestOp { request: Some(request) }];
        let change = match value {
            Some(value) => Request::RequestPut(pb::PutRequest { key: key.clone(), value, lease, ..Default::default() }),
            None => Request::RequestDeleteRange(pb::DeleteRangeRequest { key: key.clone(), ..Default::default() }),
        };
        let (target, target_union) = (CompareTarget::Mod.into(), Some(TargetUnion::ModRevision(expected)));
        let request = pb::TxnRequest {
            compare: vec![pb::Compare { key: key.clone(), target, target_union, ..Default::default() }],
            success: only(change),
            failure: only(Request::RequestRange(pb::RangeRequest { key, ..Default::default() })),
        };
        let mut reply: pb::TxnResponse = self.members.call("/etcdserverpb.KV/Txn", &request, Repeat::IfUnsent).await?;
        match reply.responses.pop().and_then(|each| each.response) {
            _ if reply.succeeded => {
                let revision = revision_of(reply.header);
                self.revisions.saw(revision);
                Ok(Commit::Done(revision))
            }
            Some(Response::ResponseRange(mut found)) => Ok(Commit::Conflict(found.kvs.pop().map(record))),
            _ => Err(StoreError::Other("the store's reply to a transaction lacks its read".to_owned())),
        }
    }

    async fn watch(&self, span: Span, after: Revision, with_previous: bool) -> Result<Box<dyn Feed>, StoreError> {
        Ok(Box::new(feed::start(self.members.clone(), span, after, with_previous)))
    }

    async fn grant(&self, seconds: i64) -> Result<i64, StoreError> {
        // A lease that was granted twice has no key, and ends by itself.
        let request = pb::LeaseGrantRequest { ttl: seconds, id: 0 };
        let granted: pb::LeaseGrantResponse =
            self.members.call("/etcdserverpb.Lease/LeaseGrant", &request, Repeat::Always).await?;
        Ok(granted.id)
    }

    async fn compact(&self, before: Revision) -> Result<(), StoreError> {
        let request = pb::CompactionRequest { revision: before, physical: false };
        self.members
            .call::<pb::CompactionResponse>("/etcdserverpb.KV/Compact", &request, Repeat::Always)
            .await
            .map(drop)
    }
}
