//! The `stanch` command, run as a person runs it.

#![cfg(test)]

mod redact;
mod replay;
mod repo;
