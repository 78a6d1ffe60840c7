//! The five ways to call a read or a write.

use tercet::datatype::Buffer;
use tercet::io::{Direction, File, Start};
use tercet::request::Request;

use crate::prelude::*;

/// The arguments that all of them have.
pub struct Access<P, C>(pub Direction, pub Start, pub P, pub C, pub MPI_Datatype);

impl<P: Pointer, C: Integer> Access<P, C> {
    fn data(&self, mpi: &Engine) -> Result<Buffer> {
        mpi.buffer("buf", self.2, self.3, self.4)
    }

    /// Bad arguments are the access's to report, since the other ranks may have to hear of them.
    fn tracked(&self, mpi: &Engine) -> tool::Tracked {
        let data = tool::is_on().then(|| self.data(mpi).ok()).flatten();
        data.map(|data| tool::accessing(&data, self.0 == Direction::Read)).unwrap_or_default()
    }

    pub fn alone(self, call: &str, fh: MPI_File, status: Out<MPI_Status>) -> c_int {
        on(call, fh, |mpi, file| {
            let _tracked = self.tracked(mpi);
            file.access(self.0, self.1, self.data(mpi)?).map(|done| status.set_status(&done))
        })
    }

    pub fn start_alone(self, call: &str, fh: MPI_File, request: Out<MPI_Request>) -> c_int {
        on(call, fh, |mpi, file| {
            request.check("request")?;
            let tracked = self.tracked(mpi);
            let task = mpi.endpoint.spawn(File::start_access(file, self.0, self.1, self.data(mpi)?)?);
            // An access that has failed already is this call's error.
            task.outcome().and_then(|outcome| outcome.error).map_or(Ok(()), Err)?;
            give_request(mpi, request, fh, tracked.guard(&mpi.endpoint, Request::task(task)))
        })
    }

    pub fn together(self, call: &str, fh: MPI_File, status: Out<MPI_Status>) -> c_int {
        on(call, fh, |mpi, file| {
            tool::in_order(file.team(), &"a file")?;
            let _tracked = self.tracked(mpi);
            let access = File::access_together(file, self.0, self.1, self.data(mpi), false);
            mpi.endpoint.block_on(access).map(|done| status.set_status(&done))
        })
    }

    pub fn start_together(self, call: &str, fh: MPI_File, request: Out<MPI_Request>) -> c_int {
        on(call, fh, |mpi, file| {
            request.check("request")?;
            let tracked = self.tracked(mpi);
            let access = File::access_together(file, self.0, self.1, self.data(mpi), true);
            let task = mpi.endpoint.spawn_in(file.team().sequence(), file.overlaps(), access);
            give_request(mpi, request, fh, tracked.guard(&mpi.endpoint, Request::task(task)))
        })
    }

    pub fn begin(self, call: &str, fh: MPI_File) -> c_int {
        on(call, fh, |mpi, file| {
            let _tracked = self.tracked(mpi);
            File::begin_split(file, self.0, self.1, self.data(mpi))
        })
    }
}

pub fn end(call: &str, fh: MPI_File, direction: Direction, start: Start, status: Out<MPI_Status>) -> c_int {
    on(call, fh, |_, file| file.end_split(direction, start).map(|done| status.set_status(&done)))
}
