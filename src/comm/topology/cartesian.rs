//! Grids and tori, numbered in row-major order.

use crate::error::Result;
use crate::group::Rank;
use crate::{ensure, error};

#[derive(Clone, Copy)]
struct Axis {
    length: u32,
    periodic: bool,
    /// The difference in rank between neighbours along this axis.
    stride: u32,
}

impl Axis {
    fn coordinate_of(self, rank: Rank) -> u32 {
        rank / self.stride % self.length
    }

    /// Where `position` lies, after wrapping around if the axis does.
    fn locate(self, position: i64) -> Option<u32> {
        let wrapped = position.rem_euclid(self.length.into());
        (self.periodic || wrapped == position).then_some(wrapped as u32)
    }

    fn step(self, from: Rank, distance: i64) -> Option<Rank> {
        let start = self.coordinate_of(from);
        Some(from - start * self.stride + self.locate(i64::from(start) + distance)? * self.stride)
    }
}

pub struct Cartesian {
    axes: Vec<Axis>,
    size: u32,
}

impl Cartesian {
    /// From each dimension's length and whether it is periodic.
    pub fn new(dimensions: impl DoubleEndedIterator<Item = (i32, bool)>) -> Result<Self> {
        let (mut axes, mut size) = (Vec::new(), 1u32);
        for (length, periodic) in dimensions.rev() {
            ensure!(length > 0, Dims, "an element of dims is {length}, but must be at least 1");
            axes.push(Axis { length: length as u32, periodic, stride: size });
            size = size.checked_mul(length as u32).ok_or_else(|| error!(Dims, "the product of dims is too large"))?;
        }
        axes.reverse();
        Ok(Self { axes, size })
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    /// Each dimension's length and whether it is periodic.
    pub fn dimensions(&self) -> impl DoubleEndedIterator<Item = (i32, bool)> + ExactSizeIterator {
        self.axes.iter().map(|axis| (axis.length as i32, axis.periodic))
    }

    pub fn coordinates(&self, rank: Rank) -> impl ExactSizeIterator<Item = i32> {
        self.axes.iter().map(move |axis| axis.coordinate_of(rank) as i32)
    }

    pub fn rank_at(&self, coordinates: &[i32]) -> Result<Rank> {
        let offsets = self.axes.iter().zip(coordinates).enumerate().map(|(index, (axis, &coordinate))| {
            let last = axis.length - 1;
            let outside = || error!(Arg, "coords[{index}] is {coordinate}, but that dimension runs from 0 to {last}");
            Ok(axis.locate(coordinate.into()).ok_or_else(outside)? * axis.stride)
        });
        offsets.sum()
    }

    /// The ranks `distance` before and after `rank`.
    pub fn shift(&self, rank: Rank, direction: i32, distance: i32) -> Result<[Option<Rank>; 2]> {
        let Some(axis) = self.axes.get(direction as usize) else {
            return Err(error!(Dims, "direction is {direction}, but the grid has {} dimensions", self.axes.len()));
        };
        Ok([-1, 1].map(|sign| axis.step(rank, sign * i64::from(distance))))
    }

    /// The grid along the `kept` dimensions that has `rank`, and its members.
    pub(super) fn slice_through(&self, rank: Rank, kept: &[bool]) -> Result<(Self, Vec<Rank>)> {
        let slice = Self::new(self.dimensions().zip(kept).filter_map(|(axis, &kept)| kept.then_some(axis)))?;
        let kept_axes = || self.axes.iter().zip(kept).filter_map(|(axis, &kept)| kept.then_some(axis));
        let corner = rank - kept_axes().map(|axis| axis.coordinate_of(rank) * axis.stride).sum::<u32>();
        let offset =
            |rank| kept_axes().zip(&slice.axes).map(|(old, new)| new.coordinate_of(rank) * old.stride).sum::<u32>();
        let members = (0..slice.size).map(|rank| corner + offset(rank)).collect();
        Ok((slice, members))
    }

    pub(super) fn adjacent(&self, rank: Rank) -> Vec<Option<Rank>> {
        self.axes.iter().flat_map(|axis| [axis.step(rank, -1), axis.step(rank, 1)]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coordinates_and_ranks_are_inverses() {
        let grid = Cartesian::new([(2, false), (3, true), (4, false)].into_iter()).unwrap();
        assert!(grid.coordinates(17).eq([1, 1, 1]));
        assert!((0..24).all(|rank| grid.rank_at(&grid.coordinates(rank).collect::<Vec<_>>()).unwrap() == rank));
        assert_eq!(grid.rank_at(&[0, -1, 0]).unwrap(), 8);
        assert!(grid.rank_at(&[2, 0, 0]).is_err());
    }

    #[test]
    fn shifts_wrap_only_where_periodic() {
        let grid = Cartesian::new([(2, false), (3, true)].into_iter()).unwrap();
        assert_eq!(grid.adjacent(0), [None, Some(3), Some(2), Some(1)]);
        assert_eq!(grid.shift(3, 1, i32::MIN).unwrap(), [Some(5), Some(4)]);
        assert!(grid.shift(0, -1, 1).is_err());
    }
}
