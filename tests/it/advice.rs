//! Every size and setting that is printed is legal, and works when pasted.
