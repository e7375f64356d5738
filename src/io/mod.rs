//! Reading and writing files, and pointing at a place in one.

mod document;
mod files;

pub(crate) use document::{Document, Place, Places, plain_words};
pub(crate) use files::{read_text, write_whole};
