//! Kubernetes objects without any single kind.
