//! The engine against the real kustomize, helm and flux.

#![cfg(test)]

mod argo;
mod coverage;
mod fields;
mod flux;
mod helm;
mod helm_release;
mod kustomize;
mod likeliest;
mod limits;
mod remote;
mod spellings;
mod support;
mod tracing;
