//! The regular types that were made lately. Libraries such as Global Arrays make, use and free a type for each transfer,
//! and nearly always one that they have made before.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::{Datatype, Recipe};
use crate::error::Result;
use crate::sync::{self, Lock};

/// With so many, NWChem finds 98 of 100 types.
const KEPT: usize = 256;

pub struct RecentTypes(Lock<[Option<Datatype>; KEPT]>);

impl Default for RecentTypes {
    fn default() -> Self {
        Self(Lock::new([const { None }; KEPT]))
    }
}

impl RecentTypes {
    /// As [`Datatype::with_count_width`], but the type may be one that the same call has given before.
    #[inline(always)]
    pub fn make(&self, recipe: Recipe, large_counts: bool) -> Result<Datatype> {
        // Threads would contend for a type's count of owners.
        let Some(hash) = hash_of(&recipe).filter(|_| !sync::concurrent()) else {
            return Datatype::with_count_width(recipe, large_counts);
        };
        let kept = &mut self.0.lock()[hash as usize % KEPT];
        match kept {
            Some(known) if known.has_large_counts() == large_counts && known.recipe() == Some(&recipe) => {
                Ok(known.clone())
            }
            _ => Datatype::with_count_width(recipe, large_counts).inspect(|made| *kept = Some(made.clone())),
        }
    }
}

/// `None` unless the type takes little memory, and keeps no other type alive.
#[inline(always)]
fn hash_of(recipe: &Recipe) -> Option<u64> {
    Some(match recipe {
        Recipe::Contiguous { count, of } => FxBuildHasher.hash_one((count, of.predefined()?)),
        Recipe::Vector { count, length, stride, of, .. } => {
            FxBuildHasher.hash_one((count, length, stride, of.predefined()?))
        }
        Recipe::Subarray { dimensions, of, .. } if !dimensions.spilled() => {
            FxBuildHasher.hash_one((&dimensions[..], of.predefined()?))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datatype::{Order, Predefined, Slice, Unit};

    #[test]
    fn calls_that_differ_in_any_argument_give_their_own_types() {
        let mut random = fastrand::Rng::with_seed(3);
        let recent = RecentTypes::default();
        for _ in 0..20_000 {
            let of = Datatype::from([Predefined::Int, Predefined::Float, Predefined::Double][random.usize(..3)]);
            let [count, length, start] = [(); 3].map(|()| random.usize(..4));
            let recipe = match random.u8(..3) {
                0 => Recipe::Contiguous { count, of },
                1 => {
                    let unit = if random.bool() { Unit::Bytes } else { Unit::Extents };
                    Recipe::Vector { count, length, stride: start as isize - 1, unit, of }
                }
                _ => {
                    let dimensions = [count, length].map(|subsize| Slice { size: 8, subsize, start })[..].into();
                    Recipe::Subarray { dimensions, order: if random.bool() { Order::C } else { Order::Fortran }, of }
                }
            };
            let is_large = random.bool();
            let made = recent.make(recipe.clone(), is_large).unwrap();
            assert!(made.recipe() == Some(&recipe) && made.has_large_counts() == is_large);
        }
    }
}
