//! `pintle etcdutl snapshot`: inspecting, restoring and exporting snapshots, with upstream's flags.

mod export;
mod restore;
mod status;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, ArgMatches, Command, value_parser};

use crate::Failure;

pub fn command() -> Command {
    let snapshot = Command::new("snapshot")
        .about("Inspect, restore or export a snapshot, pintle's or etcd's")
        .subcommand_required(true)
        .subcommands([status::command(), restore::command(), export::command()]);
    let write_out = Arg::new("write-out")
        .long("write-out")
        .short('w')
        .global(true)
        .value_parser(["simple", "json", "table", "fields"])
        .default_value("simple")
        .help("The form of the status");
    Command::new("etcdutl")
        .about("Work on the store's files while no server runs")
        .args_override_self(true)
        .subcommand_required(true)
        .arg(write_out)
        .subcommand(snapshot)
}

pub fn run(arguments: &ArgMatches) -> Result<ExitCode, Failure> {
    match arguments.subcommand().and_then(|(_, snapshot)| snapshot.subcommand()) {
        Some(("status", arguments)) => status::run(arguments),
        Some(("restore", arguments)) => restore::run(arguments),
        Some(("export", arguments)) => export::run(arguments),
        _ => Err("there is no such command".into()),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn path_argument(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).required(true).value_parser(value_parser!(PathBuf)).help(help)
}

/// A flag that is true by itself, and also takes `=true` or `=false`, as Go's do.
fn switch(name: &'static str, help: &'static str) -> Arg {
    let flag = Arg::new(name).long(name).value_name("BOOL").num_args(0..=1).require_equals(true);
    flag.default_missing_value("true")
        .default_value("false")
        .value_parser(clap::builder::BoolishValueParser::new())
        .help(help)
}

fn skip_hash_check() -> Arg {
    switch("skip-hash-check", "Accept a file without the right hash, such as the database file of a stopped etcd")
}

/// An argument that is required or has a default.
fn given<'a, T: Clone + Send + Sync + 'static>(arguments: &'a ArgMatches, name: &str) -> Result<&'a T, Failure> {
    arguments.get_one(name).ok_or_else(|| format!("{name} is missing").into())
}
