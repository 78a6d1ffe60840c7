//! Events, their one source, and the enumerations that name their elements.

use std::sync::Arc;
use std::time::Duration;

use tercet::datatype::Predefined;
use tercet::platform::clock;
use tercet::tool::mpi_t::{Callback, Elements, Event, Registration, Safety};

use super::*;

type MPI_T_event_registration = ToolHandle;
type MPI_T_event_instance = ToolHandle;
type MPI_T_cb_safety = c_int;
type MPI_T_source_order = c_int;
type Data = *mut c_void;
type MPI_T_event_cb_function =
    Option<unsafe extern "C-unwind" fn(MPI_T_event_instance, MPI_T_event_registration, MPI_T_cb_safety, Data)>;
type MPI_T_event_free_cb_function =
    Option<unsafe extern "C-unwind" fn(MPI_T_event_registration, MPI_T_cb_safety, Data)>;
type MPI_T_event_dropped_cb_function =
    Option<unsafe extern "C-unwind" fn(MPI_Count, MPI_T_event_registration, c_int, MPI_T_cb_safety, Data)>;

/// In the order of [`Safety::ALL`].
const SAFETIES: [MPI_T_cb_safety; 4] = [
    MPI_T_CB_REQUIRE_NONE,
    MPI_T_CB_REQUIRE_MPI_RESTRICTED,
    MPI_T_CB_REQUIRE_THREAD_SAFE,
    MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE,
];
const SOURCES: [(&str, &str); 1] = [("process", "The threads that call MPI, timed by the clock of MPI_Wtime.")];
const THE_SOURCE: c_int = 0;

#[derive(Clone)]
pub struct Registered {
    registration: Arc<Registration>,
    on_dropped: MPI_T_event_dropped_cb_function,
}

impl Registered {
    fn report_dropped(&self, count: u64, handle: MPI_T_event_registration, safety: MPI_T_cb_safety, data: Out<c_void>) {
        if let Some(on_dropped) = self.on_dropped.filter(|_| count > 0) {
            // SAFETY: the program's function takes these arguments.
            unsafe { on_dropped(count as MPI_Count, handle, THE_SOURCE, safety, data.pointer()) };
        }
    }
}

fn with_registered<R>(handle: MPI_T_event_registration, visit: impl FnOnce(&mut Registered) -> R) -> Answer<R> {
    with_entry(handle, |entry| if let Entry::Registration(registered) = entry { Some(visit(registered)) } else { None })
}

fn registered(handle: MPI_T_event_registration) -> Answer<Registered> {
    with_registered(handle, |registered| registered.clone())
}

fn occurrence(handle: MPI_T_event_instance) -> Answer<Occurrence> {
    with_entry(handle, |entry| if let Entry::Occurrence(occurrence) = entry { Some(*occurrence) } else { None })
}

fn safety_of(safety: MPI_T_cb_safety) -> Answer<Safety> {
    SAFETIES.iter().position(|&known| known == safety).map(|place| Safety::ALL[place]).ok_or(Refusal(MPI_T_ERR_INVALID))
}

/// An event's enumeration is its index plus one.
fn event_of(enumeration: MPI_T_enum) -> Answer<Event> {
    Event::ALL.get(enumeration.wrapping_sub(1)).copied().ok_or(Refusal(MPI_T_ERR_INVALID_HANDLE))
}

fn ticks(time: Duration) -> MPI_Count {
    time.as_nanos() as MPI_Count
}

/// No hint means anything to events, so none is ever in use.
fn give_hints(out: Out<MPI_Info>) -> Answer {
    Ok(if out.is_null() { Ok(()) } else { give_info("info", out, Info::new()) }?)
}

fn take_hints(info: MPI_Info) -> Answer {
    Ok(read_info(info).map(drop)?)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_enum_get_info(
    enumtype: MPI_T_enum, num: Out<c_int>, name: Out<c_char>, name_len: Out<c_int>,
) -> c_int {
    on_tool(|| {
        let event = event_of(enumtype)?;
        num.set_if_wanted(event.element_names().len() as c_int);
        Text(name, name_len).set(&format!("{}_elements", event.name_and_help().0))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_enum_get_item(
    enumtype: MPI_T_enum, index: c_int, value: Out<c_int>, name: Out<c_char>, name_len: Out<c_int>,
) -> c_int {
    on_tool(|| {
        let element = at(&event_of(enumtype)?.element_names(), index)?;
        value.set_if_wanted(index);
        Text(name, name_len).set(element)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_source_get_num(num_sources: Out<c_int>) -> c_int {
    count(&SOURCES, num_sources)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_source_get_info(
    source_index: c_int, name: Out<c_char>, name_len: Out<c_int>, desc: Out<c_char>, desc_len: Out<c_int>,
    ordering: Out<MPI_T_source_order>, ticks_per_second: Out<MPI_Count>, max_ticks: Out<MPI_Count>,
    info: Out<MPI_Info>,
) -> c_int {
    on_tool(|| {
        describe(Text(name, name_len), Text(desc, desc_len), at(&SOURCES, source_index)?)?;
        // One thread's callback can overtake another's.
        ordering.set_if_wanted(MPI_T_SOURCE_UNORDERED);
        ticks_per_second.set_if_wanted(ticks(Duration::from_secs(1)));
        max_ticks.set_if_wanted(MPI_Count::MAX);
        give_hints(info)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_source_get_timestamp(source_index: c_int, timestamp: Out<MPI_Count>) -> c_int {
    on_tool(|| at(&SOURCES, source_index).and_then(|_| Ok(timestamp.set("timestamp", ticks(clock::now()))?)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_get_num(num_events: Out<c_int>) -> c_int {
    count(&Event::ALL, num_events)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_get_index(name: In<c_char>, event_index: Out<c_int>) -> c_int {
    index_by_name(&Event::ALL, name, event_index, |event, name| event.name_and_help().0 == name)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_get_info(
    event_index: c_int, name: Out<c_char>, name_len: Out<c_int>, verbosity: Out<c_int>,
    array_of_datatypes: Out<MPI_Datatype>, array_of_displacements: Out<MPI_Aint>, num_elements: Out<c_int>,
    enumtype: Out<MPI_T_enum>, info: Out<MPI_Info>, desc: Out<c_char>, desc_len: Out<c_int>, bind: Out<c_int>,
) -> c_int {
    on_tool(|| {
        let event = at(&Event::ALL, event_index)?;
        let elements = event.element_names().len();
        let room = num_elements.get("num_elements").map_or(0, |room| room.max(0) as usize).min(elements);
        // The program may leave out either array.
        _ = array_of_datatypes.fill("", (0..room).map(|_| Predefined::Int.into()));
        _ = array_of_displacements.fill("", (0..room).map(|place| (place * size_of::<c_int>()) as MPI_Aint));
        num_elements.set_if_wanted(elements as c_int);
        enumtype.set_if_wanted(event as MPI_T_enum + 1);
        verbosity.set_if_wanted(MPI_T_VERBOSITY_USER_BASIC);
        bind.set_if_wanted(MPI_T_BIND_NO_OBJECT);
        describe(Text(name, name_len), Text(desc, desc_len), event.name_and_help())?;
        give_hints(info)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_handle_alloc(
    event_index: c_int, _obj_handle: Out<c_void>, info: MPI_Info, event_registration: Out<MPI_T_event_registration>,
) -> c_int {
    on_tool(|| {
        take_hints(info)?;
        let out = event_registration.check("event_registration")?;
        let registration = Registration::open(at(&Event::ALL, event_index)?);
        out.set_if_wanted(insert(Entry::Registration(Registered { registration, on_dropped: None }))?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_handle_free(
    event_registration: MPI_T_event_registration, user_data: Out<c_void>,
    free_cb_function: MPI_T_event_free_cb_function,
) -> c_int {
    on_tool(|| {
        let (registered, safety) = (registered(event_registration)?, SAFETIES[Safety::demanded() as usize]);
        registered.report_dropped(registered.registration.close(), event_registration, safety, user_data);
        remove(event_registration);
        // SAFETY: the program's function takes these arguments.
        free_cb_function.inspect(|on_free| unsafe { on_free(event_registration, safety, user_data.pointer()) });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_register_callback(
    event_registration: MPI_T_event_registration, cb_safety: MPI_T_cb_safety, info: MPI_Info, user_data: Out<c_void>,
    event_cb_function: MPI_T_event_cb_function,
) -> c_int {
    let callback = event_cb_function.map(|function| -> Callback {
        Arc::new(move |demanded, dropped, occurrence| {
            let (Ok(registered), safety) = (registered(event_registration), SAFETIES[demanded as usize]) else {
                return;
            };
            registered.report_dropped(dropped, event_registration, safety, user_data);
            let Ok(instance) = insert(Entry::Occurrence(*occurrence)) else { return };
            // SAFETY: the program's function takes these arguments.
            unsafe { function(instance, event_registration, safety, user_data.pointer()) };
            remove(instance);
        })
    });
    on_tool(|| {
        take_hints(info)?;
        registered(event_registration)?.registration.set_callback(safety_of(cb_safety)?, callback);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_set_dropped_handler(
    event_registration: MPI_T_event_registration, dropped_cb_function: MPI_T_event_dropped_cb_function,
) -> c_int {
    on_tool(|| with_registered(event_registration, |registered| registered.on_dropped = dropped_cb_function))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_handle_set_info(
    event_registration: MPI_T_event_registration, info: MPI_Info,
) -> c_int {
    on_tool(|| registered(event_registration).and_then(|_| take_hints(info)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_handle_get_info(
    event_registration: MPI_T_event_registration, info_used: Out<MPI_Info>,
) -> c_int {
    on_tool(|| registered(event_registration).and_then(|_| give_hints(info_used)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_callback_set_info(
    event_registration: MPI_T_event_registration, cb_safety: MPI_T_cb_safety, info: MPI_Info,
) -> c_int {
    on_tool(|| registered(event_registration).and(safety_of(cb_safety)).and_then(|_| take_hints(info)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_callback_get_info(
    event_registration: MPI_T_event_registration, cb_safety: MPI_T_cb_safety, info_used: Out<MPI_Info>,
) -> c_int {
    on_tool(|| registered(event_registration).and(safety_of(cb_safety)).and_then(|_| give_hints(info_used)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_read(
    event_instance: MPI_T_event_instance, element_index: c_int, buffer: Out<c_void>,
) -> c_int {
    on_tool(|| Ok(buffer.cast().set("buffer", at(&occurrence(event_instance)?.elements, element_index)?)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_copy(event_instance: MPI_T_event_instance, buffer: Out<c_void>) -> c_int {
    on_tool(|| Ok(buffer.cast::<Elements>().set("buffer", occurrence(event_instance)?.elements)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_get_timestamp(
    event_instance: MPI_T_event_instance, event_timestamp: Out<MPI_Count>,
) -> c_int {
    on_tool(|| Ok(event_timestamp.set("event_timestamp", ticks(occurrence(event_instance)?.time))?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_event_get_source(
    event_instance: MPI_T_event_instance, source_index: Out<c_int>,
) -> c_int {
    on_tool(|| occurrence(event_instance).and_then(|_| Ok(source_index.set("source_index", THE_SOURCE)?)))
}
