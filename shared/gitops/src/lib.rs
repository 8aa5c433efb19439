//! Finds where a value lives in a GitOps repository and proves an edit by rendering.
