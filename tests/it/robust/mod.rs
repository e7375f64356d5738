//! What keeps tickmesh hard to break, and its files and its manual true from release to release.

#![cfg(unix)]

mod fuzz;
mod keys;
mod limits;
mod manual;
mod mishaps;
mod mutate;
mod saved;

/// Every key that a model can have, but for those that the file names itself.
fn model_keys() -> Vec<String> {
    let schema = crate::support::tickmesh("schema model").json();
    let sections = schema["properties"].as_object().unwrap().iter();
    let keys = sections.flat_map(|(section, about)| {
        let names = about["properties"].as_object().into_iter().flat_map(|keys| keys.keys());
        names.map(move |name| format!("{section}.{name}"))
    });
    keys.chain(["clocks.core".to_owned()]).collect()
}
