//! What a release promised keeps working. `tests/released/` has a folder for each release.

mod interface;
mod manifests;
mod pairings;

fn releases() -> impl Iterator<Item = std::path::PathBuf> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}
