//! Membership, in a cluster that has one member and keeps it.

use pintle_etcd_proto::etcdserverpb::*;

use crate::call::Call;
use crate::settings::Url;
use crate::status::{Code, Result, Status};

/// As in etcd, this member's name and client URLs are those of its latest start.
fn members(call: &Call) -> Vec<Member> {
    let (store, own) = (&call.server.store, &call.server.settings.store.member);
    let describe = |member: pintle_store::Member| {
        let published = if member.id == store.member_id() { own } else { &member };
        let (name, client_ur_ls) = (published.name.clone(), published.client_urls.clone());
        Member { id: member.id, name, peer_ur_ls: member.peer_urls, client_ur_ls, is_learner: false }
    };
    store.status().members.into_iter().map(describe).collect()
}

fn check_member(call: &Call, id: u64) -> Result<()> {
    call.admin_store()?;
    let is_known = members(call).iter().any(|member| member.id == id);
    if is_known { Ok(()) } else { Err(Code::NotFound.says("etcdserver: member not found")) }
}

fn check_urls(urls: &[String]) -> Result<()> {
    let are_valid = !urls.is_empty() && urls.iter().all(|url| Url::parse(url).is_ok());
    if are_valid { Ok(()) } else { Err(Code::InvalidArgument.says("etcdserver: given member URLs are invalid")) }
}

fn unchangeable() -> Status {
    Code::Unimplemented.says("pintle runs as a single member, and cannot change the membership")
}

pub async fn list(call: Call, request: MemberListRequest) -> Result<MemberListResponse> {
    if request.linearizable {
        call.server.store.revision().await?;
    }
    Ok(MemberListResponse { header: call.header_at(0), members: members(&call) })
}

pub async fn add(call: Call, request: MemberAddRequest) -> Result<MemberAddResponse> {
    check_urls(&request.peer_ur_ls)?;
    call.admin_store()?;
    if members(&call).iter().flat_map(|member| &member.peer_ur_ls).any(|url| request.peer_ur_ls.contains(url)) {
        return Err(Code::FailedPrecondition.says("etcdserver: Peer URLs already exists"));
    }
    Err(unchangeable())
}

pub async fn remove(call: Call, request: MemberRemoveRequest) -> Result<MemberRemoveResponse> {
    check_member(&call, request.id)?;
    Err(Code::Unknown.says("etcdserver: re-configuration failed due to not enough started members"))
}

pub async fn update(call: Call, request: MemberUpdateRequest) -> Result<MemberUpdateResponse> {
    check_urls(&request.peer_ur_ls)?;
    check_member(&call, request.id)?;
    Err(unchangeable())
}

pub async fn promote(call: Call, request: MemberPromoteRequest) -> Result<MemberPromoteResponse> {
    check_member(&call, request.id)?;
    Err(Code::FailedPrecondition.says("etcdserver: can only promote a learner member"))
}

pub async fn move_leader(call: Call, request: MoveLeaderRequest) -> Result<MoveLeaderResponse> {
    if call.admin_store()?.member_id() != request.target_id {
        return Err(Code::FailedPrecondition.says("etcdserver: bad leader transferee"));
    }
    Ok(MoveLeaderResponse { header: None })
}

pub async fn downgrade(call: Call, _: DowngradeRequest) -> Result<DowngradeResponse> {
    call.admin_store()?;
    Err(Code::Unimplemented.says("pintle has no older version of etcd to downgrade to"))
}
