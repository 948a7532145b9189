//! The gradient of an einsum, which is another with the output and one operand exchanged.

use tenrill_graph::prelude::*;

const ELLIPSIS: &str = "...";

pub fn operand_gradient(b: &Backward, index: usize) -> Result<Array> {
    let (equation, operand) = (b.get::<&str>("equation")?, b.input(index));
    let (inputs, output) = equation.split_once("->").ok_or_else(|| error!("{equation:?} must have one `->`"))?;
    let mut terms: Vec<_> = inputs.split(',').collect();
    ensure!(terms.len() == b.inputs.len(), "{equation:?} does not name {} operands", b.inputs.len());
    let own = std::mem::replace(&mut terms[index], output);
    let mut sources = terms.join(",");

    // An ellipsis cannot be summed over, but letters can. That spares a product for each of its positions.
    if let Some(rank) = b.output(0).rank().filter(|_| terms.len() == 2 && !own.contains(ELLIPSIS)) {
        let axes = rank.saturating_sub(output.replace(ELLIPSIS, "").len());
        let letters: String =
            ('a'..='z').chain('A'..='Z').filter(|&letter| !equation.contains(letter)).take(axes).collect();
        if letters.len() == axes && terms[1 - index].contains(ELLIPSIS) {
            sources = sources.replace(ELLIPSIS, &letters);
        }
    }
    let is_shared =
        |&(at, label): &(usize, char)| label != '.' && sources.contains(label) && own.find(label) == Some(at);
    let shared: String = own.char_indices().filter(is_shared).map(|(_, label)| label).collect();
    let batch = if sources.contains(ELLIPSIS) { ELLIPSIS } else { "" };
    let factors = (0..terms.len()).map(|other| if other == index { b.grad() } else { b.input(other).conj() });
    let product = einsum(format!("{sources}->{batch}{shared}"), factors)?;
    let unbroadcast = |like: &Array| if batch.is_empty() { Ok(product.clone()) } else { product.sum_like(like) };
    if own.trim_start_matches(ELLIPSIS) == shared {
        return unbroadcast(operand);
    }

    // A product with ones brings back the axes that were summed, the diagonals, and the place of the ellipsis.
    let (ones, own_batch) = (operand.ones_like(), if own.contains(ELLIPSIS) { ELLIPSIS } else { "" });
    let compact = unbroadcast(&einsum(format!("{own}->{own_batch}{shared}"), [ones.clone()])?);
    einsum(format!("{own_batch}{shared},{own}->{own}"), [compact, ones])
}

fn einsum(equation: String, operands: impl IntoIterator<Item = Result<Array>>) -> Result<Array> {
    call!("Einsum").inputs(operands).attr("equation", equation).output()
}
