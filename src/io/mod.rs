//! Reading and writing files, and pointing at a place in one.

mod document;
mod files;
mod json;

pub(crate) use document::{Document, Place, Places, plain_words};
pub(crate) use files::{read_text, write_whole};
pub(crate) use json::parse_json;
