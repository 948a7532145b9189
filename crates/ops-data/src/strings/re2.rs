//! Rewrites a pattern in RE2's syntax, which TensorFlow uses, for the `regex` crate.

use std::fmt::Write;

/// `None` if the pattern ends in the middle of an escape or a class.
pub fn translate(pattern: &str) -> Option<String> {
    let (mut rest, mut output) = (pattern, String::new());
    while let Some(next) = take(&mut rest) {
        match next {
            '\\' if rest.starts_with('Q') => {
                let (text, after) = rest[1..].split_once(r"\E").unwrap_or((&rest[1..], ""));
                text.chars().for_each(|character| literal(character, &mut output));
                rest = after;
            }
            '\\' => escape(&mut rest, &mut output)?,
            '[' => class(&mut rest, &mut output)?,
            '{' if !starts_with_count(rest) => literal(next, &mut output),
            _ => output.push(next),
        }
    }
    Some(output)
}

fn take(rest: &mut &str) -> Option<char> {
    let next = rest.chars().next()?;
    *rest = &rest[next.len_utf8()..];
    Some(next)
}

fn literal(character: char, output: &mut String) {
    write!(output, r"\x{{{:x}}}", u32::from(character)).expect("a string takes any text");
}

/// Whether a `{` before this text is a repetition. Any other stands for itself.
fn starts_with_count(text: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let bounds = text.split_once('}').map(|(bounds, _)| bounds.split_once(',').unwrap_or((bounds, "")));
    bounds.is_some_and(|(min, max)| !min.is_empty() && is_digits(min) && is_digits(max))
}

/// Translates what follows a backslash. RE2's classes and word boundaries know only ASCII.
fn escape(rest: &mut &str, output: &mut String) -> Option<()> {
    let next = take(rest)?;
    match next {
        'd' => *output += "[0-9]",
        'D' => *output += "[^0-9]",
        'w' => *output += "[0-9A-Za-z_]",
        'W' => *output += "[^0-9A-Za-z_]",
        's' => *output += r"[\t\n\f\r ]",
        'S' => *output += r"[^\t\n\f\r ]",
        'b' => *output += r"(?-u:\b)",
        'B' => *output += r"(?-u:\B)",
        'C' => *output += "(?s-u:.)",
        'p' | 'P' | 'x' if rest.starts_with('{') => {
            let (name, after) = rest[1..].split_once('}')?;
            match name.strip_prefix('^') {
                Some(name) => write!(output, r"\{}{{{name}}}", if next == 'p' { 'P' } else { 'p' }).ok()?,
                None => write!(output, r"\{next}{{{name}}}").ok()?,
            }
            *rest = after;
        }
        '0'..='7' if next == '0' || rest.starts_with(|digit: char| digit.is_digit(8)) => {
            let len = rest.chars().take(2).take_while(|digit| digit.is_digit(8)).count();
            literal(char::from_u32(u32::from_str_radix(&format!("{next}{}", &rest[..len]), 8).ok()?)?, output);
            *rest = &rest[len..];
        }
        _ if next.is_ascii() && !next.is_ascii_alphanumeric() => literal(next, output),
        _ => output.extend(['\\', next]),
    }
    Some(())
}

/// Translates what follows a `[`. RE2 has no nested classes or set operators, so their signs stand for themselves.
fn class(rest: &mut &str, output: &mut String) -> Option<()> {
    output.push('[');
    if rest.starts_with('^') {
        output.push(take(rest)?);
    }
    let (mut is_first, mut may_start_range, mut ends_range) = (true, false, false);
    loop {
        let next = take(rest)?;
        let is_set = next == '\\' && rest.starts_with(['d', 'D', 'w', 'W', 's', 'S', 'p', 'P'])
            || next == '[' && rest.starts_with(':') && rest.contains(":]");
        let is_dash = next == '-' && may_start_range && !rest.starts_with(']');
        match next {
            ']' if !is_first => break,
            '\\' => escape(rest, output)?,
            '[' if is_set => {
                let (name, after) = rest.split_once(":]")?;
                write!(output, "[{name}:]").ok()?;
                *rest = after;
            }
            _ if is_dash || next.is_ascii_alphanumeric() => output.push(next),
            _ => literal(next, output),
        }
        (is_first, may_start_range, ends_range) = (false, !is_set && !is_dash && !ends_range, is_dash);
    }
    output.push(']');
    Some(())
}
