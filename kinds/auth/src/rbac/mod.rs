//! Roles and bindings. Nobody may use them to grant what they do not hold.

mod bindings;
mod coverage;
mod escalation;
mod roles;

use pintle_registry::Setup;

const GROUP: &str = "rbac.authorization.k8s.io";

pub fn install(setup: &mut Setup) {
    setup.kind(roles::Roles).kind(roles::ClusterRoles).kind(bindings::RoleBindings).kind(bindings::ClusterRoleBindings);
}
