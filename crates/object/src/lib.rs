//! Kubernetes objects without any single kind: the value tree, its schema, and the errors that clients see.
//!
//! Nothing here does I/O or knows a kind by name.

pub mod error;
pub mod field;
pub mod json;
pub mod names;
pub mod schema;
pub mod selector;
pub mod text;
pub mod value;

pub use error::{ApiError, GroupName};
pub use field::{At, FieldError, FieldErrors};
pub use schema::Type;
pub use value::{List, Map, Str, Value};
