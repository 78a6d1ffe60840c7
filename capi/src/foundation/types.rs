//! The standard's integer and callback types. A callback may be null, and may throw a C++ exception.

use std::ffi::{c_int, c_void};

use super::handles::{MPI_Comm, MPI_Datatype, MPI_File, MPI_Session, MPI_Win};
use crate::abi::{ABI, MPI_Status};

pub type MPI_Aint = isize;
pub type MPI_Offset = i64;
pub type MPI_Count = i64;
pub type MPI_Fint = c_int;
pub type MPI_F08_status = MPI_Status;

pub const MPI_DISPLACEMENT_CURRENT: MPI_Offset = tercet_abi::constants::MPI_DISPLACEMENT_CURRENT.of(ABI) as MPI_Offset;

type Data = *mut c_void;

pub type UserFunction<Count> = Option<unsafe extern "C-unwind" fn(Data, Data, *mut Count, *mut MPI_Datatype)>;
pub type MPI_User_function = UserFunction<c_int>;
pub type MPI_User_function_c = UserFunction<MPI_Count>;

pub type MPI_Grequest_query_function = Option<unsafe extern "C-unwind" fn(Data, *mut MPI_Status) -> c_int>;
pub type MPI_Grequest_free_function = Option<unsafe extern "C-unwind" fn(Data) -> c_int>;
pub type MPI_Grequest_cancel_function = Option<unsafe extern "C-unwind" fn(Data, c_int) -> c_int>;

pub type CopyFunction<H> = Option<unsafe extern "C-unwind" fn(H, c_int, Data, Data, Data, *mut c_int) -> c_int>;
pub type MPI_Copy_function = CopyFunction<MPI_Comm>;
pub type MPI_Comm_copy_attr_function = CopyFunction<MPI_Comm>;
pub type MPI_Type_copy_attr_function = CopyFunction<MPI_Datatype>;
pub type MPI_Win_copy_attr_function = CopyFunction<MPI_Win>;

pub type DeleteFunction<H> = Option<unsafe extern "C-unwind" fn(H, c_int, Data, Data) -> c_int>;
pub type MPI_Delete_function = DeleteFunction<MPI_Comm>;
pub type MPI_Comm_delete_attr_function = DeleteFunction<MPI_Comm>;
pub type MPI_Type_delete_attr_function = DeleteFunction<MPI_Datatype>;
pub type MPI_Win_delete_attr_function = DeleteFunction<MPI_Win>;

pub type ConversionFunction<Count> =
    Option<unsafe extern "C-unwind" fn(Data, MPI_Datatype, Count, Data, MPI_Offset, Data) -> c_int>;
pub type MPI_Datarep_conversion_function = ConversionFunction<c_int>;
pub type MPI_Datarep_conversion_function_c = ConversionFunction<MPI_Count>;
pub type MPI_Datarep_extent_function = Option<unsafe extern "C-unwind" fn(MPI_Datatype, *mut MPI_Aint, Data) -> c_int>;

pub type HandlerFunction<H> = Option<unsafe extern "C-unwind" fn(*mut H, *mut c_int, ...)>;
pub type MPI_Handler_function = HandlerFunction<MPI_Comm>;
pub type MPI_Comm_errhandler_function = HandlerFunction<MPI_Comm>;
pub type MPI_File_errhandler_function = HandlerFunction<MPI_File>;
pub type MPI_Win_errhandler_function = HandlerFunction<MPI_Win>;
pub type MPI_Session_errhandler_function = HandlerFunction<MPI_Session>;
