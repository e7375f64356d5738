//! A block of a program: a list of steps, or something that makes them on demand.

use std::borrow::Cow;
use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::file::Step;
use super::plain::PlainSteps;

/// Makes the steps of a block that is too long to hold: a [`Step`] takes about a kilobyte.
pub(crate) trait Generator: Send + Sync + RefUnwindSafe {
    /// The same steps on every call.
    fn steps(&self) -> PlainSteps<'_>;
}

/// In a file, either kind is an ordinary list.
#[derive(Clone)]
pub(crate) enum Steps {
    Listed(Vec<Step>),
    Generated(Arc<dyn Generator>),
}

impl Steps {
    pub fn iter(&self) -> Box<dyn Iterator<Item = Cow<'_, Step>> + '_> {
        match self {
            Steps::Listed(steps) => Box::new(steps.iter().map(Cow::Borrowed)),
            Steps::Generated(generator) => Box::new(generator.steps().map(|step| Cow::Owned(step.spelt()))),
        }
    }
}

impl Default for Steps {
    fn default() -> Steps {
        Steps::Listed(Vec::new())
    }
}

impl PartialEq for Steps {
    fn eq(&self, other: &Steps) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Steps {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<'de> Deserialize<'de> for Steps {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Steps, D::Error> {
        Vec::deserialize(deserializer).map(Steps::Listed)
    }
}

impl Serialize for Steps {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl JsonSchema for Steps {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        Vec::<Step>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Vec::<Step>::json_schema(generator)
    }
}
