//! Laying out reports.

use std::time::Duration;

/// Names come from the model file, which must not be able to send commands to the terminal.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for char in text.chars() {
        if char.is_control() && char != '\n' { printable.extend(char.escape_default()) } else { printable.push(char) }
    }
    printable
}

/// Aligns the first `numbers` columns to the right, and the others to the left.
pub fn table<const N: usize>(indent: usize, numbers: usize, rows: &[[String; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - cell.chars().count());
            if column < numbers { padding + cell } else { format!("{cell}{padding}") }
        });
        format!("{}{}\n", " ".repeat(indent), cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// Three significant digits, or more for whole numbers.
pub fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().take_while(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

pub fn duration(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ 1.0.. => format!("{} s", rounded(seconds)),
        seconds @ 1e-3.. => format!("{} ms", rounded(seconds * 1e3)),
        seconds => format!("{} µs", rounded(seconds * 1e6)),
    }
}
