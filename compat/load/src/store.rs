//! The etcd v3 API.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, BufMut, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use prost::Message;

use crate::Spec;
use crate::client::{Call, Pool, Reply};
use crate::etcdpb as pb;
use crate::measure::Refused;
use crate::workloads::{Event, Server, State, scatter};

const PREFIX: &str = "/registry/load/";
const PREFIX_END: &str = "/registry/load0";
/// Keys are spread over this many prefixes, so that new ones do not simply arrive in order.
const NAMESPACES: usize = 97;
const KEY_DIGITS: usize = 8;
const PAGE: usize = 500;
const SEED_BATCH: usize = 100;
const NOISE_BYTES: usize = 1 << 20;
/// A gRPC message follows a compression flag and its length.
const FRAME_HEADER: usize = 5;

pub struct Store {
    pool: Pool,
    value_bytes: usize,
    /// Values are cut from this.
    noise: Vec<u8>,
    /// The seeded keys, in the order that a range returns them.
    listed: Vec<usize>,
}

fn name(key: usize) -> String {
    format!("{PREFIX}ns-{:02}/{key:0KEY_DIGITS$}", key % NAMESPACES)
}

fn number(name: &[u8]) -> Result<usize> {
    let digits = name.last_chunk::<KEY_DIGITS>().context("a short key")?;
    Ok(str::from_utf8(digits)?.parse()?)
}

fn in_range_order(keys: usize) -> Vec<usize> {
    (0..NAMESPACES).flat_map(|first| (first..keys).step_by(NAMESPACES)).collect()
}

fn get(key: usize) -> pb::RangeRequest {
    pb::RangeRequest { key: name(key), ..Default::default() }
}

/// Takes one message from the front of the buffer, if all of it is there.
fn take_message<M: Message + Default>(buffer: &mut BytesMut) -> Result<Option<M>> {
    let Some(&[_, length @ ..]) = buffer.first_chunk::<FRAME_HEADER>() else {
        return Ok(None);
    };
    let length = u32::from_be_bytes(length) as usize;
    if buffer.len() < FRAME_HEADER + length {
        return Ok(None);
    }
    buffer.advance(FRAME_HEADER);
    Ok(Some(M::decode(buffer.split_to(length).freeze())?))
}

async fn next_message(watch: &mut Reply) -> Result<pb::WatchResponse> {
    loop {
        if let Some(message) = take_message::<pb::WatchResponse>(&mut watch.buffer)? {
            ensure!(!message.canceled, "the watch was cancelled");
            return Ok(message);
        }
        ensure!(watch.more().await?, "the watch ended");
    }
}

impl Store {
    pub async fn connect(spec: &Spec) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        let noise = (0..(NOISE_BYTES + spec.value_bytes).div_ceil(8)).flat_map(|word| {
            word.hash(&mut hasher);
            hasher.finish().to_le_bytes()
        });
        Ok(Self {
            pool: Pool::connect(spec).await?,
            value_bytes: spec.value_bytes,
            noise: noise.collect(),
            listed: in_range_order(spec.keys),
        })
    }

    fn value(&self, key: usize, updates: usize) -> &[u8] {
        &self.noise[scatter(scatter(key) + updates) % NOISE_BYTES..][..self.value_bytes]
    }

    fn put(&self, key: usize, updates: usize) -> pb::PutRequest {
        pb::PutRequest { key: name(key), value: self.value(key, updates).to_vec() }
    }

    fn put_op(&self, key: usize, updates: usize) -> pb::RequestOp {
        pb::RequestOp { range: None, put: Some(self.put(key, updates)) }
    }

    fn state(&self, key: usize, kv: &pb::KeyValue) -> Result<State> {
        let updates = kv.version.checked_sub(1).context("version 0")? as usize;
        ensure!(number(&kv.key)? == key, "got {:?} for key {key}", kv.key);
        ensure!(kv.value == self.value(key, updates), "key {key} has the wrong value");
        let revision = kv.mod_revision;
        Ok(State { updates, revision })
    }

    async fn send(&self, path: &str, message: &impl Message, keep_open: bool) -> Result<Reply> {
        let length = message.encoded_len();
        let mut body = Vec::with_capacity(FRAME_HEADER + length);
        body.put_u8(0);
        body.put_u32(length.try_into()?);
        message.encode(&mut body)?;
        let call = Call {
            method: Method::POST,
            path,
            headers: &[("content-type", "application/grpc"), ("te", "trailers")],
            body: body.into(),
            keep_open,
        };
        self.pool.send(call).await
    }

    async fn call<M: Message + Default>(&self, path: &str, message: &impl Message) -> Result<M> {
        let mut reply = self.send(path, message, false).await?;
        let trailers = reply.finish().await?.unwrap_or(reply.head.headers);
        if trailers.get("grpc-status").is_none_or(|code| code != "0") {
            bail!(Refused(format!("{path}: {trailers:?}")));
        }
        take_message(&mut reply.buffer)?.context("a reply without a whole message")
    }

    async fn range(&self, request: &pb::RangeRequest) -> Result<pb::RangeResponse> {
        self.call("/etcdserverpb.KV/Range", request).await
    }

    async fn txn(&self, request: &pb::TxnRequest) -> Result<u64> {
        let reply: pb::TxnResponse = self.call("/etcdserverpb.KV/Txn", request).await?;
        ensure!(reply.succeeded, Refused("the comparison failed".into()));
        Ok(reply.header.revision)
    }

    /// Reads the page that starts at `rest[0]`, where `rest` is all that the range should hold.
    async fn page(&self, rest: &[usize]) -> Result<()> {
        let request = pb::RangeRequest { key: name(rest[0]), range_end: PREFIX_END.into(), limit: PAGE as u64 };
        let reply = self.range(&request).await?;
        let got = (reply.kvs.len(), reply.count as usize, reply.more);
        let want = (rest.len().min(PAGE), rest.len(), rest.len() > PAGE);
        ensure!(got == want, "(keys, count, more) is {got:?}, not {want:?}");
        for (key, kv) in rest.iter().zip(&reply.kvs) {
            ensure!(self.state(*key, kv)?.updates == 0, "key {key} changed");
        }
        Ok(())
    }
}

impl Server for Store {
    async fn seed(&self, keys: usize) -> Result<()> {
        let batch = async |first: usize| {
            let keys = first..keys.min(first + SEED_BATCH);
            let request =
                pb::TxnRequest { success: keys.map(|key| self.put_op(key, 0)).collect(), ..Default::default() };
            self.txn(&request).await.map(drop)
        };
        stream::iter((0..keys).step_by(SEED_BATCH)).map(Ok).try_for_each_concurrent(8, &batch).await
    }

    async fn verify(&self, keys: usize) -> Result<()> {
        let listed = in_range_order(keys);
        for first in (0..keys).step_by(PAGE) {
            self.page(&listed[first..]).await?;
        }
        Ok(())
    }

    async fn create(&self, key: usize) -> Result<u64> {
        let reply: pb::PutResponse = self.call("/etcdserverpb.KV/Put", &self.put(key, 0)).await?;
        Ok(reply.header.revision)
    }

    async fn update(&self, key: usize, over: State) -> Result<u64> {
        let request = pb::TxnRequest {
            compare: vec![pb::Compare {
                target: pb::COMPARE_MOD_REVISION,
                key: name(key),
                mod_revision: over.revision,
            }],
            success: vec![self.put_op(key, over.updates + 1)],
            failure: vec![pb::RequestOp { range: Some(get(key)), put: None }],
        };
        self.txn(&request).await
    }

    async fn delete(&self, key: usize) -> Result<()> {
        let request = pb::DeleteRangeRequest { key: name(key) };
        let reply: pb::DeleteRangeResponse = self.call("/etcdserverpb.KV/DeleteRange", &request).await?;
        ensure!(reply.deleted == 1, "key {key} was not there");
        Ok(())
    }

    fn conditional(&self) -> bool {
        true
    }

    async fn read(&self, key: usize) -> Result<State> {
        match self.range(&get(key)).await?.kvs.as_slice() {
            [kv] => self.state(key, kv),
            kvs => bail!("{} values for key {key}", kvs.len()),
        }
    }

    async fn list(&self, index: usize) -> Result<()> {
        let page = index % self.listed.len().div_ceil(PAGE);
        self.page(&self.listed[page * PAGE..]).await
    }

    async fn watch(&self) -> Result<Reply> {
        let create = pb::WatchCreateRequest { key: PREFIX.into(), range_end: PREFIX_END.into() };
        let request = pb::WatchRequest { create };
        let mut watch = self.send("/etcdserverpb.Watch/Watch", &request, true).await?;
        let first = next_message(&mut watch).await?;
        ensure!(first.created, "the watch was not confirmed");
        Ok(watch)
    }

    async fn receive(&self, watch: &mut Reply, events: &mut Vec<Event>) -> Result<()> {
        for event in next_message(watch).await?.events {
            let key = number(&event.kv.key)?;
            let State { updates, revision } = self.state(key, &event.kv)?;
            ensure!(!event.deleted && updates == 0, "key {key}: not a creation");
            events.push(Event { revision, key });
        }
        Ok(())
    }
}
