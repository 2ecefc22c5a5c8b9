//! Writes the OpenAPI definitions of the built-in kinds, compressed: facts from the table, and descriptions.

mod definitions;
mod descriptions;

use std::io::Write;
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use pintle_table::Table;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let (table, descriptions) = (Table::read(), descriptions::read());

    // A line each, so that a document need parse only those that it refers to.
    let mut packed = DeflateEncoder::new(Vec::new(), Compression::default());
    for (name, mut definition) in definitions::all(&table) {
        if descriptions::add(&descriptions, &name, &mut definition) {
            writeln!(packed, "{name} {definition}")?;
        }
    }
    std::fs::write(out.join("definitions.deflate"), packed.finish()?)?;

    let returning = table.resources.iter().filter(|resource| resource.facts.has("returnsDeleted"));
    let names: Vec<&str> = returning.map(|each| table.kind(each.api_version, each.kind).definition.as_str()).collect();
    std::fs::write(out.join("returns_deleted.rs"), format!("&{names:?}"))
}
