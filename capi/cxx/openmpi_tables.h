// The virtual tables, in the order in which Open MPI 4's header declares the methods.
#pragma once
#include "methods.h"

#define SELF MPI_Comm
#define COMM(CLONE) DO(Send), DO_BOTH(Recv), DO(Bsend), DO(Ssend), DO(Rsend), GET(Isend), GET(Ibsend), GET(Issend), \
    GET(Irsend), GET(Irecv), GET_BOTH(Iprobe), DO_BOTH(Probe), MAKE(Prequest, Send_init), \
    MAKE(Prequest, Bsend_init), MAKE(Prequest, Ssend_init), MAKE(Prequest, Rsend_init), MAKE(Prequest, Recv_init), \
    DO_BOTH(Sendrecv), DO_BOTH(Sendrecv_replace), GET(Comm_group), GET(Comm_size), GET(Comm_rank), CLONE, \
    DO(Comm_free), GET(Comm_test_inter), DO(Barrier), DO(Bcast), DO(Gather), DO(Gatherv), DO(Scatter), DO(Scatterv), \
    DO(Allgather), DO(Allgatherv), DO(Alltoall), DO(Alltoallv), OWN(alltoallw), DO(Reduce), DO(Allreduce), \
    DO(Reduce_scatter), DO(Comm_disconnect), DO(Comm_get_name), DO(Comm_set_name), GET(Topo_test), DO(Abort), \
    DO(Comm_set_errhandler), GET(Comm_get_errhandler), DO(Comm_set_attr), GET(Comm_get_attr), DO(Comm_delete_attr)
TABLE(Comm, COMM(nullptr))
#define INTRACOMM(CLONE) COMM(CLONE), DO(Scan), DO(Exscan), GET(Comm_create), GET(Comm_split), \
    MAKE(Intercomm, Intercomm_create), OWN(create_cart), OWN(create_graph), MAKE(Intercomm, Comm_accept), \
    MAKE(Intercomm, Comm_connect), OWN(spawn_quietly), OWN(spawn), OWN(spawn_multiple_quietly), OWN(spawn_multiple)
TABLE(Intracomm, INTRACOMM(OWN(clone<Intracomm_table>)))
TABLE(Intercomm, COMM(OWN(clone<Intercomm_table>)), GET(Comm_remote_size), GET(Comm_remote_group), OWN(merge),
    MAKE(Intercomm, Comm_create), MAKE(Intercomm, Comm_split))
TABLE(Cartcomm, INTRACOMM(OWN(clone<Cartcomm_table>)), GET(Cartdim_get), OWN(cart_get), GET(Cart_rank),
    DO(Cart_coords), DO(Cart_shift), OWN(cart_sub), OWN(cart_map))
TABLE(Graphcomm, INTRACOMM(OWN(clone<Graphcomm_table>)), DO(Graphdims_get), DO(Graph_get),
    GET(Graph_neighbors_count), DO(Graph_neighbors), GET(Graph_map))
TABLE(Comm_Null)
#undef SELF

#define SELF MPI_Request
#define REQUEST DO_BOTH(Wait), GET_BOTH(Test), DO(Request_free), DO(Cancel), GET_BOTH(Request_get_status)
TABLE(Request, REQUEST)
TABLE(Prequest, REQUEST, DO(Start))
TABLE(Grequest, REQUEST, DO(Grequest_complete))
#undef SELF

#define SELF MPI_Datatype
TABLE(Datatype, GET(Type_contiguous), GET(Type_vector), GET(Type_indexed), GET(Type_create_hindexed),
    GET(Type_create_hvector), GET(Type_create_indexed_block), GET(Type_create_resized), GET(Type_size),
    DO(Type_get_extent), DO(Type_get_true_extent), DO(Type_commit), DO(Type_free), DO(Pack), OWN(unpack),
    GET(Pack_size), DO(Pack_external), GET(Pack_external_size), DO(Unpack_external), GET(Type_create_subarray),
    GET(Type_create_darray), GET(Type_dup), DO(Type_delete_attr), GET(Type_get_attr), OWN(get_contents),
    DO(Type_get_envelope), DO(Type_get_name), DO(Type_set_attr), DO(Type_set_name))
#undef SELF

#define SELF MPI_Op
TABLE(Op, OWN(init_op), DO(Op_free), DO(Reduce_local), GET(Op_commutative))
#undef SELF

#define SELF MPI_Group
TABLE(Group, GET(Group_size), GET(Group_rank), GET(Group_incl), GET(Group_excl), GET(Group_range_incl),
    GET(Group_range_excl), DO(Group_free))
#undef SELF

#define SELF MPI_Info
TABLE(Info, DO(Info_delete), GET(Info_dup), DO(Info_free), GET(Info_get), GET(Info_get_nkeys), DO(Info_get_nthkey),
    GET(Info_get_valuelen), DO(Info_set))
#undef SELF

#define SELF MPI_Status
TABLE(Status, GET(Get_count), GET(Test_cancelled), GET(Get_elements), GET(Status_get_source), DO(Status_set_source),
    GET(Status_get_tag), DO(Status_set_tag), GET(Status_get_error), DO(Status_set_error), DO(Status_set_elements),
    OWN(set_cancelled))
#undef SELF

#define SELF MPI_Errhandler
TABLE(Errhandler, DO(Errhandler_free))
#undef SELF

#define SELF MPI_Win
TABLE(Win, DO(Win_set_errhandler), GET(Win_get_errhandler), DO(Accumulate), DO(Win_complete), DO(Win_fence),
    DO(Win_free), DO(Get), GET(Win_get_group), DO(Win_lock), DO(Win_post), DO(Put), DO(Win_start), GET(Win_test),
    DO(Win_unlock), DO(Win_wait), DO(Win_call_errhandler), DO(Win_delete_attr), DO(Win_get_name), DO(Win_set_attr),
    DO(Win_set_name))
#undef SELF

#define SELF MPI_File
TABLE(File)
#undef SELF
