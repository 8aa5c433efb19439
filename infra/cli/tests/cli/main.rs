//! The `stanch` command, run as a person runs it.

#![cfg(test)]

mod replay;
mod repo;
