//! CEL as Kubernetes has it: checked, estimated and metered.
