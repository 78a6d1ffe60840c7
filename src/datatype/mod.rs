//! Datatypes: each keeps its constructor call, and is compiled at once to bounds and a strided layout.

mod buffer;
mod compile;
mod copy;
mod cursor;
mod external;
mod join;
mod layout;
mod on_device;
mod predefined;
mod recent;
mod recipe;
mod section;
mod shape;
mod signature;

use std::ops::Range;
use std::ptr::NonNull;

pub use buffer::{Buffer, Run, Scratch};
use compile::{Ingredient, Map};
pub use cursor::Cursor;
pub use layout::{Layout, Strip};
pub use on_device::Staging;
pub use predefined::{Format, Kind, Number, Predefined};
pub use recent::RecentTypes;
use recipe::Constructor;
pub use recipe::{Distributed, Distribution, FortranKind, Lengths, Order, Slice, Slices, Unit};
use shape::Shape;

use crate::error;
use crate::error::Result;
use crate::sync::Shared;

/// A constructor call, kept as it was made.
pub type Recipe = Constructor<Datatype>;

/// An immutable type map. A predefined one owns no memory, and cloning it counts nothing.
#[derive(Clone, Debug)]
pub struct Datatype {
    /// A static, or part of `derived`: every message reads it, so it is one load away either way.
    shape: NonNull<Shape>,
    derived: Option<Shared<Derived>>,
}

// SAFETY: the shape is immutable, and lives as long as the value does.
unsafe impl Send for Datatype {}
// SAFETY: as above.
unsafe impl Sync for Datatype {}

/// Whether both are the very same type, not just equal maps.
impl PartialEq for Datatype {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
    }
}

#[derive(Debug)]
struct Derived {
    map: Map,
    /// Absent only while the type is freed.
    recipe: Option<Recipe>,
    large_counts: bool,
    /// The recipe gives only the signature: see [`Datatype::in_section`].
    of_section: bool,
    /// The recipe only holds the program's type: see [`Datatype::on_device`].
    on_device: bool,
}

impl Derived {
    /// Frees the types that only this one keeps in a loop, since they may be nested deeper than the stack has room for.
    fn free_ingredients(&mut self) {
        let mut recipes: Vec<Recipe> = self.recipe.take().into_iter().collect();
        while let Some(mut recipe) = recipes.pop() {
            for ingredient in recipe.ingredients_mut() {
                let mut derived = std::mem::replace(ingredient, Predefined::Byte.into()).derived;
                recipes.extend(derived.as_mut().and_then(Shared::get_mut).and_then(|last| last.recipe.take()));
            }
        }
    }
}

impl Drop for Derived {
    #[inline]
    fn drop(&mut self) {
        let goes_too = |of: &Datatype| of.derived.as_ref().is_some_and(|derived| Shared::owners(derived) == 1);
        if self.recipe.as_ref().is_some_and(|recipe| recipe.ingredients().iter().any(goes_too)) {
            self.free_ingredients();
        }
    }
}

impl From<Predefined> for Datatype {
    #[inline(always)]
    fn from(predefined: Predefined) -> Self {
        Self { shape: Shape::of(predefined).into(), derived: None }
    }
}

impl From<Shared<Derived>> for Datatype {
    #[inline(always)]
    fn from(derived: Shared<Derived>) -> Self {
        Self { shape: NonNull::from(&derived.map.shape), derived: Some(derived) }
    }
}

impl Ingredient for Datatype {
    #[inline(always)]
    fn shape(&self) -> &Shape {
        // SAFETY: see the field.
        unsafe { self.shape.as_ref() }
    }

    #[inline(always)]
    fn element_layout(&self) -> Layout {
        self.layout(1)
    }
}

impl Datatype {
    pub fn new(recipe: Recipe) -> Result<Self> {
        Self::with_count_width(recipe, false)
    }

    /// `large_counts` records that a `_c` constructor made it, which changes how its contents are reported.
    #[inline(always)]
    pub fn with_count_width(recipe: Recipe, large_counts: bool) -> Result<Self> {
        let mut derived = Shared::new_with(|| Derived {
            map: Map::empty(),
            recipe: Some(recipe),
            large_counts,
            of_section: false,
            on_device: false,
        });
        let Derived { map, recipe, .. } = Shared::get_mut(&mut derived).expect("it is new");
        recipe.as_ref().map_or(Ok(()), |recipe| compile::compile(recipe, map))?;
        Ok(derived.into())
    }

    /// `count` of this type, one after another.
    pub fn repeated(&self, count: usize) -> Result<Self> {
        Self::new(Recipe::Contiguous { count, of: self.clone() })
    }

    #[inline(always)]
    pub fn predefined(&self) -> Option<Predefined> {
        self.derived.is_none().then(|| self.shape().name())
    }

    /// The one predefined type (perhaps a pair) that all the data has. `None` if it is mixed or there is none.
    #[inline(always)]
    pub fn basic(&self) -> Option<Predefined> {
        self.shape().basic
    }

    /// Whether a run of the data ends inside a basic element, as it may in an array section.
    #[inline(always)]
    pub fn splits_elements(&self) -> bool {
        self.shape().splits_elements
    }

    #[inline]
    pub fn recipe(&self) -> Option<&Recipe> {
        self.derived.as_ref()?.recipe.as_ref()
    }

    /// The standard counts such a type as predefined, although it has no name.
    #[inline]
    pub fn fortran_kind(&self) -> Option<FortranKind> {
        if let Recipe::Fortran(kind) = self.recipe()? { Some(*kind) } else { None }
    }

    #[inline]
    pub fn has_large_counts(&self) -> bool {
        self.derived.as_ref().is_some_and(|derived| derived.large_counts)
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.shape().size
    }

    #[inline(always)]
    pub fn extent(&self) -> isize {
        self.shape().extent
    }

    #[inline]
    pub fn lower_bound(&self) -> isize {
        self.shape().lower
    }

    #[inline]
    pub fn upper_bound(&self) -> isize {
        self.shape().upper
    }

    #[inline]
    pub fn true_lower_bound(&self) -> isize {
        self.shape().true_lower
    }

    #[inline]
    pub fn true_extent(&self) -> isize {
        self.shape().true_upper - self.shape().true_lower
    }

    /// The packed size of `count` elements.
    #[inline(always)]
    pub fn bytes_of(&self, count: usize) -> Result<usize> {
        let size = self.size();
        let bytes = size.checked_mul(count).filter(|&bytes| bytes <= isize::MAX as usize);
        bytes.ok_or_else(|| error!(Count, "count is {count}: so many elements of {size} bytes overflow 63 bits"))
    }

    /// The offset of the data of `count` elements, if it is one run.
    #[inline(always)]
    pub fn contiguous(&self, count: usize) -> Option<isize> {
        let shape = self.shape();
        (count <= shape.contiguous_up_to).then_some(shape.true_lower)
    }

    /// The offsets that enclose the data of `count` elements (`0..0` without data), unless they overflow.
    #[inline]
    pub fn span(&self, count: usize) -> Option<Range<isize>> {
        let shape = self.shape();
        if count == 0 || shape.size == 0 {
            return Some(0..0);
        }
        let last = isize::try_from(count - 1).ok()?.checked_mul(shape.extent)?;
        Some(shape.true_lower.checked_add(last.min(0))?..shape.true_upper.checked_add(last.max(0))?)
    }

    /// The places of the data of `count` elements, whose size must not overflow.
    #[inline(always)]
    pub fn layout(&self, count: usize) -> Layout {
        match self.contiguous(count) {
            Some(offset) => Layout::run(offset, count * self.size()),
            None => self.scattered_layout(count),
        }
    }

    /// The same as one strip, if it is a derived type's and made of whole elements without gaps. With how many of which
    /// basic type each run has.
    #[inline(always)]
    pub fn elements_in_strip(&self, count: u32) -> Option<(Strip, (usize, Predefined))> {
        let Derived { map: Map { shape, layout }, .. } = &**self.derived.as_ref()?;
        let (basic, shift) = shape.basic.map(|basic| (basic, basic.size_shift())).filter(|_| !shape.splits_elements)?;
        let strip = match self.contiguous(count as usize) {
            // So small that nothing overflows.
            Some(offset) if (shape.size | offset as usize) >> 30 == 0 => {
                Strip::run(offset, count as usize * shape.size)
            }
            _ => layout.strip().filter(|_| count == 1)?,
        };
        Some((strip, (strip.bytes >> shift?, basic)))
    }

    /// The places without a copy, where the type holds it already.
    #[inline(always)]
    fn with_layout<T>(&self, count: usize, visit: impl FnOnce(&Layout) -> T) -> T {
        let made;
        visit(match &self.derived {
            Some(derived) if count == 1 => &derived.map.layout,
            _ => {
                made = self.layout(count);
                &made
            }
        })
    }

    fn scattered_layout(&self, count: usize) -> Layout {
        let mut layout = match &self.derived {
            None => Layout::of_padded_pair(self.shape().name()),
            Some(derived) => derived.map.layout.clone(),
        };
        layout.repeat(count, self.extent());
        layout
    }

    /// The type that the same constructor calls make when each basic type is exchanged for another.
    pub fn with_basic_types(&self, exchange: &mut impl FnMut(Predefined) -> Result<Self>) -> Result<Self> {
        let mut recipe = match (self.predefined().map(Predefined::kind), self.recipe(), self.basic()) {
            (Some(Kind::Pair(value, index)), ..) => {
                let of = vec![exchange(value)?, exchange(index)?];
                return Self::new(Recipe::Struct { lengths: vec![1, 1], displacements: vec![0, of[0].extent()], of });
            }
            (_, None | Some(Recipe::Fortran(_)), Some(basic)) => return exchange(basic),
            (_, None, None) => return Ok(self.clone()),
            (_, Some(recipe), _) => recipe.clone(),
        };
        for ingredient in recipe.ingredients_mut() {
            *ingredient = ingredient.with_basic_types(exchange)?;
        }
        Self::new(recipe)
    }
}

#[cfg(test)]
pub(crate) mod tests;
