//! Keeps the fuzz targets compiling, and their seeds valid.

#[path = "../../fuzz/src/lib.rs"]
mod targets;

use std::fs;

#[test]
fn every_seed_is_accepted() {
    let accepts = |name: &str, target: fn(&[u8]) -> bool| {
        for entry in fs::read_dir(format!("fuzz/seeds/{name}")).unwrap() {
            let path = entry.unwrap().path();
            assert!(target(&fs::read(&path).unwrap()), "{}", path.display());
        }
    };
    accepts("captures", targets::captures);
    accepts("engines", targets::engines);
    accepts("manifests", targets::manifests);
    accepts("pages", targets::pages);
    accepts("stacks", targets::stacks);
    accepts("streams", targets::streams);
    accepts("tenants", targets::tenants);
    accepts("units", targets::units);
}
