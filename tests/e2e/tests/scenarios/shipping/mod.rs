//! The chart, the stack's template, and the commands that install and check them.

mod access;
mod doctor;
mod helm;
mod links;
mod stack;
mod trial;
