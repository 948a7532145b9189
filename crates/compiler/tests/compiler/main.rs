//! The passes, on programs that are built by hand.

mod layout;
