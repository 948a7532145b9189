//! The names that imported nodes get.

use rustc_hash::{FxHashMap, FxHashSet};
use tenrill_proto::NodeDef;
use tenrill_proto::attr_value::Value;
use tenrill_tensor::{Result, bail, ensure};

use super::{ImportOptions, Incoming};
use crate::Graph;
use crate::names::{COLOCATION, COLOCATION_MARK, is_valid_name};

pub(super) struct Renaming {
    /// Empty, or ending in a slash.
    prefix: String,
    /// The whole new names of the nodes that got a number.
    numbered: FxHashMap<String, String>,
    /// Ends the names of frames, since two copies of a loop must not share one.
    frame_suffix: String,
}

impl Renaming {
    pub fn new(graph: &Graph, incoming: &Incoming, options: &ImportOptions) -> Result<Self> {
        if !options.ignore_colocation {
            incoming.defs.iter().try_for_each(|def| check_colocation(incoming, def))?;
        }
        let mut scope = options.prefix.strip_suffix('/').unwrap_or(&options.prefix).to_owned();
        ensure!(options.prefix.is_empty() || is_valid_name(&scope), "{:?} cannot begin a node's name", options.prefix);
        let names = || incoming.defs.iter().map(|def| def.name.as_str());
        if scope.is_empty()
            && !options.uniquify_names
            && let Some(name) = names().find(|name| graph.find(name).is_some())
        {
            bail!("the graph already has a node named {name}");
        }

        let mut taken = FxHashSet::default();
        if options.uniquify_names || options.uniquify_prefix {
            taken.extend(graph.nodes().iter().flat_map(|node| with_scopes(&node.def.name)));
        }
        if options.uniquify_prefix && taken.contains(scope.as_str()) {
            scope = numbered(&scope, |name| taken.contains(name));
        }
        let prefix = if scope.is_empty() { scope } else { scope + "/" };
        let mut renaming =
            Self { prefix, numbered: FxHashMap::default(), frame_suffix: format!("_{}", incoming.first) };
        if options.uniquify_names {
            let own: FxHashSet<_> = names().flat_map(with_scopes).collect();
            let prefix = &renaming.prefix;
            for name in names().filter(|name| taken.contains(format!("{prefix}{name}").as_str())) {
                let is_taken = |new: &str| taken.contains(new) || own.contains(&new[prefix.len()..]);
                renaming.numbered.insert(name.to_owned(), numbered(&format!("{prefix}{name}"), is_taken));
            }
        }
        Ok(renaming)
    }

    fn rename(&self, name: &str) -> String {
        self.numbered.get(name).cloned().unwrap_or_else(|| format!("{}{name}", self.prefix))
    }

    pub fn apply(&self, def: &mut NodeDef) {
        if self.prefix.is_empty() && self.numbered.is_empty() {
            return;
        }
        def.name = self.rename(&def.name);
        if let Some(Value::List(groups)) = def.attr.get_mut(COLOCATION).and_then(|attr| attr.value.as_mut()) {
            for group in &mut groups.s {
                if let Some(name) = colocated_node(group) {
                    *group = format!("{COLOCATION_MARK}{}", self.rename(name)).into();
                }
            }
        }
        if matches!(def.op.as_str(), "Enter" | "RefEnter")
            && let Some(Value::S(frame)) = def.attr.get_mut("frame_name").and_then(|attr| attr.value.as_mut())
        {
            *frame = [frame, self.frame_suffix.as_bytes()].concat().into();
        }
    }
}

fn colocated_node(group: &[u8]) -> Option<&str> {
    str::from_utf8(group).ok()?.strip_prefix(COLOCATION_MARK)
}

fn check_colocation(incoming: &Incoming, def: &NodeDef) -> Result<()> {
    let Some(Value::List(groups)) = def.attr.get(COLOCATION).and_then(|attr| attr.value.as_ref()) else {
        return Ok(());
    };
    for name in groups.s.iter().filter_map(|group| colocated_node(group)) {
        ensure!(incoming.id(name).is_ok(), "node {} is placed with {name}, which is absent", def.name);
    }
    Ok(())
}

/// `a`, `a/b` and `a/b/c`, for the last of those.
fn with_scopes(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(end, _)| &name[..end]).chain([name])
}

fn numbered(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    (1usize..).map(|number| format!("{name}_{number}")).find(|name| !is_taken(name)).expect("numbers do not run out")
}
