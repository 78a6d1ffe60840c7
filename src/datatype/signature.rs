//! The sequence of basic types in a datatype, whatever their places.

use std::ops::ControlFlow;

use super::compile::Ingredient;
use super::{Datatype, Kind, Predefined, Recipe};

impl Datatype {
    /// One element's signature, as repetitions of other types. A basic type has none.
    fn parts(&self) -> impl Iterator<Item = (usize, Datatype)> {
        let whole = |part: Datatype| (self.size() / part.size().max(1), part);
        let (mut few, mut lengths, mut fields) = ([None, None], &[][..], &[][..]);
        match (self.predefined().map(Predefined::kind), self.basic(), self.recipe()) {
            (Some(Kind::Pair(value, index)), ..) => few = [value, index].map(|part| Some((1, part.into()))),
            (Some(_), ..) => {}
            (None, Some(basic), _) => few[0] = Some(whole(basic.into())),
            (None, None, Some(Recipe::Struct { lengths: all, of, .. })) => (lengths, fields) = (all, of),
            (None, None, recipe) => few[0] = recipe.and_then(|recipe| recipe.ingredients().first().cloned()).map(whole),
        }
        let all = few.into_iter().flatten().chain(lengths.iter().copied().zip(fields.iter().cloned()));
        all.filter(|(count, part)| *count > 0 && part.size() > 0)
    }

    /// Converts an amount of data from one additive measure to another. `None` if it ends inside a basic element.
    fn convert_amount(&self, amount: usize, from: fn(&Self) -> usize, to: fn(&Self) -> usize) -> Option<usize> {
        if amount == 0 || self.size() == 0 {
            return Some(0);
        }
        let (mut total, mut rest) = ((amount / from(self)).checked_mul(to(self))?, amount % from(self));
        if rest == 0 {
            return Some(total);
        }
        for (count, part) in self.parts() {
            if rest <= count * from(&part) {
                return total.checked_add(part.convert_amount(rest, from, to)?);
            }
            rest -= count * from(&part);
            total = total.checked_add(count * to(&part))?;
        }
        None
    }

    /// How many basic elements the first `bytes` of a message hold, unless they end inside one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert_amount(bytes, Self::size, |datatype| datatype.shape().elements)
    }

    /// The packed size of a message's first basic elements, unless it overflows.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        self.convert_amount(elements, |datatype| datatype.shape().elements, Self::size)
    }

    /// The sum of `weight` over one element's basic types, with pairs split.
    pub fn total(&self, weight: &impl Fn(Predefined) -> usize) -> usize {
        match self.predefined() {
            Some(basic) if self.shape().elements == 1 => weight(basic),
            _ => self.parts().map(|(count, part)| count * part.total(weight)).sum(),
        }
    }

    /// Visits the signature of `count` elements in order, as (basic type, how many), with pairs split.
    pub fn each_basic<B>(
        &self, count: usize, visit: &mut impl FnMut(Predefined, usize) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match self.basic() {
            Some(basic) if !matches!(basic.kind(), Kind::Pair(..)) => visit(basic, count * self.size() / basic.size()),
            _ if self.size() == 0 => ControlFlow::Continue(()),
            _ => (0..count).try_for_each(|_| self.parts().try_for_each(|(count, part)| part.each_basic(count, visit))),
        }
    }
}
