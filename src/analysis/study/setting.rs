//! One change to a workload or its model.

use std::fmt;
use std::str::FromStr;

/// A key with its value, written `KEY=VALUE`. The key is `model`, `policy`, a model key, which has a
/// dot in it, or else one of the workload's parameters.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Setting {
    /// What is changed.
    pub key: String,
    /// Its new value, as the command line would give it.
    pub value: String,
}

impl Setting {
    /// Makes a setting. The call that uses it checks the key and the value.
    pub fn new(key: &str, value: impl ToString) -> Setting {
        Setting { key: key.to_owned(), value: value.to_string() }
    }

    pub(crate) fn join(settings: &[Setting]) -> String {
        settings.iter().map(Setting::to_string).collect::<Vec<_>>().join(" ")
    }
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Setting, &'static str> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, as in `runtime.schedulers=4`")?;
        Ok(Setting::new(key.trim(), value.trim()))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}
