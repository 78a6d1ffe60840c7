// The virtual tables, in the order in which MPICH's header declares the methods.
#pragma once
#include "methods.h"

#define SELF MPI_Comm
#define COMM(CLONE) GET(Comm_group), GET(Comm_rank), MAKE(Prequest, Bsend_init), MAKE(Prequest, Ssend_init), \
    GET(Comm_test_inter), MAKE(Prequest, Rsend_init), GET(Ibsend), DO(Abort), DO(Comm_free), \
    MAKE(Prequest, Send_init), DO_BOTH(Recv), DO_BOTH(Sendrecv), DO_BOTH(Sendrecv_replace), GET(Topo_test), \
    GET(Isend), DO_BOTH(Probe), GET(Comm_size), GET(Issend), DO(Comm_set_errhandler), DO(Send), GET(Irsend), \
    DO(Ssend), MAKE(Prequest, Recv_init), GET_BOTH(Iprobe), DO(Bsend), GET(Irecv), GET(Comm_get_errhandler), \
    DO(Rsend), DO(Gatherv), DO(Comm_disconnect), DO(Allreduce), OWN(alltoallw), DO(Alltoall), GET(Comm_get_attr), \
    DO(Barrier), DO(Bcast), DO(Comm_set_attr), DO(Comm_set_name), DO(Alltoallv), DO(Reduce_scatter), DO(Scatter), \
    DO(Gather), DO(Reduce), DO(Allgather), DO(Comm_delete_attr), DO(Scatterv), DO(Comm_get_name), DO(Allgatherv), \
    CLONE, DO(Comm_call_errhandler), DO(Reduce_scatter_block)
TABLE(Comm, COMM(nullptr))
#define INTRACOMM(CLONE) COMM(CLONE), MAKE(Intercomm, Intercomm_create), GET(Comm_split), OWN(create_graph), \
    OWN(create_cart), GET(Comm_create), DO(Scan), DO(Exscan), MAKE(Intercomm, Comm_accept), \
    MAKE(Intercomm, Comm_connect)
TABLE(Intracomm, INTRACOMM(OWN(clone<Intracomm_table>)))
TABLE(Intercomm, COMM(OWN(clone<Intercomm_table>)), OWN(merge), GET(Comm_remote_group), GET(Comm_remote_size),
    MAKE(Intercomm, Comm_split))
TABLE(Cartcomm, INTRACOMM(OWN(clone<Cartcomm_table>)), DO(Cart_coords), GET(Cart_rank), GET(Cartdim_get),
    OWN(cart_get), OWN(cart_map), OWN(cart_sub), DO(Cart_shift))
TABLE(Graphcomm, INTRACOMM(OWN(clone<Graphcomm_table>)), DO(Graphdims_get), DO(Graph_get), GET(Graph_map),
    DO(Graph_neighbors), GET(Graph_neighbors_count))
TABLE(Nullcomm, COMM(OWN(clone<Nullcomm_table>)))
#undef SELF

#define SELF MPI_Request
#define REQUEST DO(Request_free), DO_BOTH(Wait), GET_BOTH(Test), DO(Cancel), GET_BOTH(Request_get_status)
TABLE(Request, REQUEST)
TABLE(Prequest, REQUEST, DO(Start))
TABLE(Grequest, REQUEST, DO(Grequest_complete))
#undef SELF

#define SELF MPI_Datatype
TABLE(Datatype, DO(Type_commit), DO(Type_free), GET(Type_indexed), GET(Type_contiguous), GET(Type_vector),
    GET(Pack_size), DO(Pack), GET(Type_size), DO(Type_get_envelope), GET(Type_create_hvector),
    GET(Type_create_resized), GET(Type_create_indexed_block), GET(Pack_external_size), GET(Type_create_hindexed),
    GET(Type_get_attr), DO(Type_get_true_extent), GET(Type_create_darray), OWN(get_contents), DO(Type_set_attr),
    DO(Type_set_name), GET(Type_create_subarray), DO(Unpack_external), DO(Pack_external), DO(Type_get_extent),
    DO(Type_delete_attr), DO(Type_get_name))
#undef SELF

#define SELF MPI_Op
TABLE(Op, DO(Op_free), GET(Op_commutative), DO(Reduce_local))
#undef SELF

#define SELF MPI_Group
TABLE(Group, GET(Group_excl), GET(Group_rank), DO(Group_free), GET(Group_range_excl), GET(Group_range_incl),
    GET(Group_incl), GET(Group_size))
#undef SELF

#define SELF MPI_Info
TABLE(Info, DO(Info_delete), DO(Info_get_nthkey), DO(Info_free), DO(Info_set), GET(Info_get_valuelen),
    GET(Info_get), GET(Info_get_nkeys))
#undef SELF

#define SELF MPI_Status
TABLE(Status, GET(Test_cancelled), GET(Get_elements), GET(Get_count), OWN(set_cancelled), DO(Status_set_elements))
#undef SELF

#define SELF MPI_Errhandler
TABLE(Errhandler, DO(Errhandler_free))
#undef SELF

#define SELF MPI_Win
TABLE(Win, GET(Win_get_group), DO(Win_fence), DO(Win_start), DO(Win_free), DO(Put), DO(Win_wait), GET(Win_test),
    DO(Get), GET(Win_get_attr), DO(Win_set_attr), DO(Win_complete), DO(Win_set_errhandler), DO(Win_set_name),
    DO(Accumulate), DO(Win_post), DO(Win_unlock), DO(Win_delete_attr), DO(Win_lock), GET(Win_get_errhandler),
    DO(Win_get_name), DO(Win_call_errhandler))
#undef SELF

#define SELF MPI_File
TABLE(File, GET(File_get_type_extent), DO_BOTH(File_read_ordered_end), DO(File_seek_shared),
    DO_BOTH(File_read_ordered), GET(File_iread_shared), GET(File_get_info), DO(File_write_ordered_begin),
    DO(File_set_info), DO_BOTH(File_write_ordered), DO(File_sync), DO_BOTH(File_read), DO_BOTH(File_write_all),
    GET(File_get_size), DO_BOTH(File_write_all_end), DO(File_read_ordered_begin), GET(File_iread_at),
    DO_BOTH(File_write_at_all_end), GET(File_get_position_shared), DO_BOTH(File_write_shared), GET(File_iwrite_at),
    DO(File_get_view), DO(File_write_all_begin), DO_BOTH(File_read_all_end), GET(File_get_byte_offset),
    GET(File_iread), DO_BOTH(File_read_at_all_end), DO_BOTH(File_write_at), DO(File_write_at_all_begin),
    GET(File_get_errhandler), GET(File_get_amode), OWN(set_atomicity), GET(File_get_group), GET(File_get_position),
    DO(File_seek), DO(File_read_all_begin), DO(File_read_at_all_begin), DO_BOTH(File_read_all),
    DO(File_preallocate), DO_BOTH(File_read_at_all), DO_BOTH(File_read_shared), GET(File_iwrite),
    GET(File_iwrite_shared), DO(File_set_errhandler), DO_BOTH(File_write_at_all), DO(File_set_size),
    DO(File_set_view), DO_BOTH(File_read_at), DO(File_close), DO_BOTH(File_write_ordered_end), DO_BOTH(File_write),
    GET(File_get_atomicity), DO(File_call_errhandler))
#undef SELF
