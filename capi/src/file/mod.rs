//! MPI-IO: opening, closing and setting up files.

mod access;
mod read;
mod view;
mod write;

use tercet::comm::{ScopedGroup, memory_kinds};
use tercet::io::{File, Flag, Mode, path_of};
use tercet::platform::disk_file;

use crate::group::give_group;
use crate::prelude::*;

impl Stored for MPI_File {
    type Object = Shared<File>;

    fn table(mpi: &Engine) -> &Table<Self::Object> {
        &mpi.objects.files
    }
}

impl Guarded for MPI_File {
    fn error_handler(file: &Self::Object) -> &Lock<ErrorHandler> {
        &file.error_handler
    }

    fn without_object() -> (ErrorHandler, usize) {
        (default_file_handler(), MPI_FILE_NULL.address())
    }
}

/// For a call that has no file yet: its errors go to the handler of MPI_FILE_NULL.
fn without_file(call: &str, body: impl FnOnce(&Engine) -> Result<()>) -> c_int {
    let _call = tool::Call::enter(call);
    match engine().map(body) {
        Ok(Ok(())) => MPI_SUCCESS,
        Ok(Err(error)) => raise_on(call, MPI_FILE_NULL, error),
        Err(error) => raise(call, error),
    }
}

const FLAGS: [(c_int, Flag); 9] = [
    (MPI_MODE_RDONLY, Flag::ReadOnly),
    (MPI_MODE_WRONLY, Flag::WriteOnly),
    (MPI_MODE_RDWR, Flag::ReadWrite),
    (MPI_MODE_CREATE, Flag::Create),
    (MPI_MODE_EXCL, Flag::Exclusive),
    (MPI_MODE_DELETE_ON_CLOSE, Flag::DeleteOnClose),
    (MPI_MODE_UNIQUE_OPEN, Flag::UniqueOpen),
    (MPI_MODE_SEQUENTIAL, Flag::Sequential),
    (MPI_MODE_APPEND, Flag::Append),
];

fn amode_of(mode: Mode) -> c_int {
    FLAGS.iter().filter(|(_, flag)| mode.has(*flag)).map(|(bit, _)| bit).sum()
}

fn read_mode(amode: c_int) -> Result<Mode> {
    let mode = Mode::new(FLAGS.iter().filter(|(bit, _)| amode & bit != 0).map(|(_, flag)| *flag))?;
    ensure!(amode_of(mode) == amode, Amode, "amode is {amode:#x}, which has bits that are no file mode");
    Ok(mode)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_open(
    comm: MPI_Comm, filename: In<c_char>, amode: c_int, info: MPI_Info, fh: Out<MPI_File>,
) -> c_int {
    without_file("MPI_File_open", |mpi| {
        fh.set_if_wanted(MPI_FILE_NULL);
        let comm = mpi.get(comm)?;
        comm.require_intra()?;
        tool::in_order(comm.team(), &**comm)?;
        let arguments = fh
            .check("fh")
            .and_then(|_| Ok((path_of(filename.bytes("filename")?)?, read_mode(amode)?, read_info(info)?)));
        let mut file = comm.make_together(|team| {
            // A revocation of the communicator does not reach the file's team.
            comm.run(&tercet::coll::Barrier)?;
            mpi.endpoint.block_on(File::open(team, &mpi.one_sided, arguments))
        })?;
        file.error_handler = Lock::new(default_file_handler());
        file.session = comm.session();
        mpi.give("fh", fh, Shared::new(file))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_close(fh: Out<MPI_File>) -> c_int {
    match fh.get("fh") {
        Ok(handle) => on("MPI_File_close", handle, |mpi, file| {
            tool::in_order(file.team(), &"a file").or_else(Error::unless_fault)?;
            let closed = mpi.endpoint.block_on(file.close());
            // Rank 0 has the shared pointer.
            let left = if mpi.job.is_fault_tolerant() { file.team().take_leave() } else { Ok(()) };
            mpi.take("fh", fh).and(closed).and(left)
        }),
        Err(error) => raise_on("MPI_File_close", MPI_FILE_NULL, error),
    }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_delete(filename: In<c_char>, info: MPI_Info) -> c_int {
    without_file("MPI_File_delete", |_| {
        read_info(info)?;
        disk_file::delete(path_of(filename.bytes("filename")?)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_set_size(fh: MPI_File, size: MPI_Offset) -> c_int {
    on("MPI_File_set_size", fh, |mpi, file| mpi.endpoint.block_on(file.resize(length_of("size", size))))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_preallocate(fh: MPI_File, size: MPI_Offset) -> c_int {
    on("MPI_File_preallocate", fh, |mpi, file| mpi.endpoint.block_on(file.preallocate(length_of("size", size))))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_size(fh: MPI_File, size: Out<MPI_Offset>) -> c_int {
    on("MPI_File_get_size", fh, |_, file| size.set_number("size", file.size()?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_group(fh: MPI_File, group: Out<MPI_Group>) -> c_int {
    on("MPI_File_get_group", fh, |mpi, file| {
        let members = file.team().channel().addressed().clone();
        give_group(mpi, "group", group, ScopedGroup { members, session: file.session })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_amode(fh: MPI_File, amode: Out<c_int>) -> c_int {
    on("MPI_File_get_amode", fh, |_, file| amode.set("amode", amode_of(file.mode())))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_set_info(fh: MPI_File, info: MPI_Info) -> c_int {
    on("MPI_File_set_info", fh, |_, file| read_info(info).map(|info| file.set_hints(&info)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_info(fh: MPI_File, info_used: Out<MPI_Info>) -> c_int {
    on("MPI_File_get_info", fh, |_, file| {
        let mut hints = file.hints();
        hints.set("mpi_memory_alloc_kinds", memory_kinds());
        give_info("info_used", info_used, hints)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_set_atomicity(fh: MPI_File, flag: c_int) -> c_int {
    on("MPI_File_set_atomicity", fh, |mpi, file| mpi.endpoint.block_on(file.set_atomic(&mpi.one_sided, flag != 0)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_atomicity(fh: MPI_File, flag: Out<c_int>) -> c_int {
    on("MPI_File_get_atomicity", fh, |_, file| flag.set_flag("flag", file.is_atomic()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_sync(fh: MPI_File) -> c_int {
    on("MPI_File_sync", fh, |mpi, file| mpi.endpoint.block_on(file.sync()))
}
