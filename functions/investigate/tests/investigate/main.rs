//! The investigator against a real API server, with incidents dispatched by the test.

mod budgets;
mod claims;
mod endpoints;
mod evidence;
mod guards;
mod lab;
