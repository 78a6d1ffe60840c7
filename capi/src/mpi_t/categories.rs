//! Categories of variables and events. They never change.

use tercet::config;
use tercet::tool::mpi_t::{Category, Event, Variable};

use super::*;

/// The category of each item of a list.
type Listing = fn() -> Vec<Option<Category>>;

const CONTROLS: Listing = || vec![Some(Category::Settings); config::ALL.len()];
const MEASURES: Listing = || Variable::all().iter().map(|variable| Some(variable.category())).collect();
const EVENTS: Listing = || Event::ALL.iter().map(|event| Some(event.category())).collect();
const CATEGORIES: Listing = || Category::ALL.iter().map(|category| category.parent()).collect();

fn members(listing: Listing, index: c_int) -> Answer<Vec<c_int>> {
    let category = at(&Category::ALL, index)?;
    Ok((0..).zip(listing()).filter(|(_, home)| *home == Some(category)).map(|(index, _)| index).collect())
}

fn list(listing: Listing, index: c_int, room: c_int, indices: Out<c_int>) -> c_int {
    on_tool(|| Ok(indices.fill("indices", members(listing, index)?.into_iter().take(length_of("len", room)?))?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_category_get_num(num_cat: Out<c_int>) -> c_int {
    count(&Category::ALL, num_cat)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_category_get_index(name: In<c_char>, cat_index: Out<c_int>) -> c_int {
    index_by_name(&Category::ALL, name, cat_index, |category, name| category.name_and_help().0 == name)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_category_get_info(
    cat_index: c_int, name: Out<c_char>, name_len: Out<c_int>, desc: Out<c_char>, desc_len: Out<c_int>,
    num_cvars: Out<c_int>, num_pvars: Out<c_int>, num_categories: Out<c_int>,
) -> c_int {
    on_tool(|| {
        for (listing, number) in [(CONTROLS, num_cvars), (MEASURES, num_pvars), (CATEGORIES, num_categories)] {
            number.set_if_wanted(members(listing, cat_index)?.len() as c_int);
        }
        describe(Text(name, name_len), Text(desc, desc_len), at(&Category::ALL, cat_index)?.name_and_help())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_category_get_num_events(cat_index: c_int, num_events: Out<c_int>) -> c_int {
    on_tool(|| Ok(num_events.set_number("num_events", members(EVENTS, cat_index)?.len())?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_category_get_cvars(cat_index: c_int, len: c_int, indices: Out<c_int>) -> c_int {
    list(CONTROLS, cat_index, len, indices)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_category_get_pvars(cat_index: c_int, len: c_int, indices: Out<c_int>) -> c_int {
    list(MEASURES, cat_index, len, indices)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_category_get_events(cat_index: c_int, len: c_int, indices: Out<c_int>) -> c_int {
    list(EVENTS, cat_index, len, indices)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_category_get_categories(cat_index: c_int, len: c_int, indices: Out<c_int>) -> c_int {
    list(CATEGORIES, cat_index, len, indices)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_category_changed(update_number: Out<c_int>) -> c_int {
    on_tool(|| Ok(update_number.set("update_number", 0)?))
}
