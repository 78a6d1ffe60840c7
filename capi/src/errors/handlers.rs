//! Making, attaching and calling error handlers.

use tercet::object::{Kind, UserHandler};
use tercet::sync::ProcessLock;

use crate::foundation::codes;
use crate::prelude::*;

/// The handlers that the program holds a handle to. They outlive engines, since a session is made with one.
static HELD: ProcessLock<Table<Shared<UserHandler>>> = ProcessLock::new(Table::new(Kind::ErrorHandler));
static OF_FILE_NULL: Lock<ErrorHandler> = Lock::new(ErrorHandler::Return);

pub const EVERY_KIND: &str = "object";

pub fn release() {
    *OF_FILE_NULL.lock() = ErrorHandler::Return;
    HELD.lock().drain();
}

/// The handler of `MPI_FILE_NULL`, which a new file starts with.
pub fn default_file_handler() -> ErrorHandler {
    OF_FILE_NULL.lock().clone()
}

/// The handler that `handle` names, if it can serve an `H`.
pub fn read_error_handler<H: Named>(handle: MPI_Errhandler) -> Result<ErrorHandler> {
    let predefined = [
        (MPI_ERRORS_ARE_FATAL, ErrorHandler::Fatal),
        (MPI_ERRORS_ABORT, ErrorHandler::Abort),
        (MPI_ERRORS_RETURN, ErrorHandler::Return),
    ];
    if let Some((_, handler)) = predefined.into_iter().find(|(known, _)| *known == handle) {
        return Ok(handler);
    }
    let user = handle.dynamic().and_then(|place| HELD.lock().get(place)).ok_or_else(|| handle.invalid())?;
    ensure!(
        [H::NOUN, EVERY_KIND].contains(&user.serves),
        Arg,
        "the error handler is for a {}, not for a {}",
        user.serves,
        H::NOUN
    );
    Ok(ErrorHandler::User(user))
}

/// The program frees the handle as often as it is given it.
pub fn handle_of(handler: ErrorHandler) -> Result<MPI_Errhandler> {
    Ok(match handler {
        ErrorHandler::Fatal => MPI_ERRORS_ARE_FATAL,
        ErrorHandler::Abort => MPI_ERRORS_ABORT,
        ErrorHandler::Return => MPI_ERRORS_RETURN,
        ErrorHandler::User(user) => {
            let table = HELD.lock();
            let mut held = user.held.lock();
            let (number, times) = match *held {
                Some(held) => held,
                None => (table.insert(user.clone())?.0 as i32, 0),
            };
            *held = Some((number, times + 1));
            MPI_Errhandler::from_int(number)
        }
    })
}

pub fn give(out: Out<MPI_Errhandler>, handler: ErrorHandler) -> Result<()> {
    out.check("errhandler")?.set("errhandler", handle_of(handler)?)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_free(errhandler: Out<MPI_Errhandler>) -> c_int {
    anytime("MPI_Errhandler_free", || {
        let handle = errhandler.get("errhandler")?;
        match handle.dynamic() {
            Some(place) => {
                let table = HELD.lock();
                let user = table.get(place).ok_or_else(|| handle.invalid())?;
                let mut held = user.held.lock();
                *held = held.map(|(number, times)| (number, times - 1)).filter(|&(_, times)| times > 0);
                if held.is_none() {
                    table.remove(place);
                }
            }
            None => drop(read_error_handler::<MPI_Comm>(handle)?),
        }
        errhandler.set("errhandler", MPI_ERRHANDLER_NULL)
    })
}

/// `call` takes the object and the error code.
pub fn user_handler<H: Named>(call: impl Fn(H, &mut c_int) + Send + Sync + 'static) -> ErrorHandler {
    let call = Box::new(move |object, code: &mut c_int| call(H::from_address(object), code));
    ErrorHandler::User(Shared::new(UserHandler { serves: H::NOUN, call, held: Lock::new(None) }))
}

pub(super) fn create<H: Named>(call: &str, function: HandlerFunction<H>, out: Out<MPI_Errhandler>) -> c_int {
    anytime(call, || {
        let function = function.ok_or_else(|| error!(Arg, "the function is a null pointer"))?;
        // SAFETY: the program's function takes these arguments. Open MPI's may read on, up to a null pointer.
        let handler = user_handler(move |mut object: H, code| unsafe {
            function(&mut object, code, c"Tercet".as_ptr(), std::ptr::null::<c_char>());
        });
        give(out, handler)
    })
}

/// Like [`on`], but the body is given the place of the handler, which `MPI_FILE_NULL` has too.
fn on_handler<H: Guarded>(call: &str, handle: H, body: impl FnOnce(&Lock<ErrorHandler>) -> Result<()>) -> c_int {
    if H::KIND == Kind::File && handle.is_null() {
        return body(&OF_FILE_NULL).map_or_else(|error| raise_on(call, handle, error), |()| MPI_SUCCESS);
    }
    on(call, handle, |_, object| body(H::error_handler(object)))
}

pub(super) fn set<H: Guarded>(call: &str, handle: H, errhandler: MPI_Errhandler) -> c_int {
    on_handler(call, handle, |place| {
        *place.lock() = read_error_handler::<H>(errhandler)?;
        if H::KIND == Kind::Communicator && handle.address() == MPI_COMM_SELF.address() {
            lifecycle::note_handler_of_self();
        }
        Ok(())
    })
}

pub(super) fn get<H: Guarded>(call: &str, handle: H, out: Out<MPI_Errhandler>) -> c_int {
    on_handler(call, handle, |place| {
        let handler = place.lock().clone();
        give(out, handler)
    })
}

pub(super) fn invoke<H: Guarded>(call: &str, handle: H, code: c_int) -> c_int {
    on_handler(call, handle, |place| {
        let handler = place.lock().clone();
        let why = || format!("{call}: error code {code}: {}", codes::text_of(code).unwrap_or_default());
        call_handler(&handler, handle.address(), code, why);
        Ok(())
    })
}
