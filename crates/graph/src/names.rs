//! The rules for the names of nodes.

/// The attr that lists, as `loc:@name`, the nodes that a node is placed with.
pub(crate) const COLOCATION: &str = "_class";
pub(crate) const COLOCATION_MARK: &str = "loc:@";

pub(crate) fn is_valid_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '.')
        && name.bytes().all(|next| next.is_ascii_alphanumeric() || matches!(next, b'.' | b'_' | b'/' | b'-' | b'>'))
}
