//! Parameters, scenarios and flags as users type them.
