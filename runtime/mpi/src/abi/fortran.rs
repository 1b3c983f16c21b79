//! The procedures that only Fortran has: predefined callbacks, `MPI_SIZEOF`, and comparisons of handles.
//!
//! Names with `_MOD_` are those of MPICH's module `mpi`, which programs that were built with it import.

use super::direct::succeed;
use super::entry::export;

extern "C" fn duplicate<T: Copy>(
    _: &i32,
    _: &i32,
    _: &T,
    value: &T,
    copy: &mut T,
    flag: &mut i32,
    ierror: &mut i32,
) {
    (*copy, *flag, *ierror) = (*value, 1, 0);
}

extern "C" fn copy_nothing(
    _: usize,
    _: usize,
    _: usize,
    _: usize,
    _: usize,
    flag: &mut i32,
    ierror: &mut i32,
) {
    (*flag, *ierror) = (0, 0);
}

extern "C" fn delete_nothing(_: usize, _: usize, _: usize, _: usize, ierror: &mut i32) {
    *ierror = 0;
}

export!(duplicate::<i32>: mpi_dup_fn_);
export!(duplicate::<i64>: mpi_comm_dup_fn_ mpi_type_dup_fn_ mpi_win_dup_fn_);
export!(copy_nothing:
    mpi_null_copy_fn_ mpi_comm_null_copy_fn_ mpi_type_null_copy_fn_ mpi_win_null_copy_fn_
);
export!(delete_nothing:
    mpi_null_delete_fn_ mpi_comm_null_delete_fn_ mpi_type_null_delete_fn_ mpi_win_null_delete_fn_
);
export!(succeed: mpi_conversion_fn_null_ mpi_pcontrol_ pmpi_pcontrol_);
// It serves by being a call that the compiler cannot see into.
export!(succeed: mpi_f_sync_reg_ pmpi_f_sync_reg_);

extern "C" fn size_of<const BYTES: i32>(_: usize, size: &mut i32, ierror: Option<&mut i32>) {
    *size = BYTES;
    if let Some(ierror) = ierror {
        *ierror = 0;
    }
}

export!(size_of::<1>:
    mpi_sizeof_i1_ __mpi_sizeofs_MOD_mpi_sizeof_i1 __mpi_sizeofs_MOD_mpi_sizeof_i1v mpi_sizeof_ch1_
    __mpi_sizeofs_MOD_mpi_sizeof_ch1 __mpi_sizeofs_MOD_mpi_sizeof_ch1v
);
export!(size_of::<2>:
    mpi_sizeof_i2_ __mpi_sizeofs_MOD_mpi_sizeof_i2 __mpi_sizeofs_MOD_mpi_sizeof_i2v
);
export!(size_of::<4>:
    mpi_sizeof_i4_ __mpi_sizeofs_MOD_mpi_sizeof_i4 __mpi_sizeofs_MOD_mpi_sizeof_i4v mpi_sizeof_r4_
    __mpi_sizeofs_MOD_mpi_sizeof_r4 __mpi_sizeofs_MOD_mpi_sizeof_r4v mpi_sizeof_l4_
    __mpi_sizeofs_MOD_mpi_sizeof_l4 __mpi_sizeofs_MOD_mpi_sizeof_l4v
);
export!(size_of::<8>:
    mpi_sizeof_i8_ __mpi_sizeofs_MOD_mpi_sizeof_i8 __mpi_sizeofs_MOD_mpi_sizeof_i8v mpi_sizeof_r8_
    __mpi_sizeofs_MOD_mpi_sizeof_r8 __mpi_sizeofs_MOD_mpi_sizeof_r8v mpi_sizeof_cx8_
    __mpi_sizeofs_MOD_mpi_sizeof_cx8 __mpi_sizeofs_MOD_mpi_sizeof_cx8v
);
export!(size_of::<16>:
    mpi_sizeof_r16_ mpi_sizeof_cx16_ __mpi_sizeofs_MOD_mpi_sizeof_cx16 __mpi_sizeofs_MOD_mpi_sizeof_cx16v
);
export!(size_of::<32>:
    mpi_sizeof_cx32_
);

extern "C" fn equal(left: &i32, right: &i32) -> i32 {
    (left == right).into()
}

extern "C" fn unequal(left: &i32, right: &i32) -> i32 {
    (left != right).into()
}

export!(equal:
    mpi_comm_equal_ mpi_group_equal_ mpi_datatype_equal_ mpi_op_equal_ mpi_request_equal_ mpi_message_equal_
    mpi_info_equal_ mpi_errhandler_equal_ mpi_win_equal_ mpi_file_equal_ mpi_session_equal_
    __mpi_constants_MOD_commeq __mpi_constants_MOD_groupeq __mpi_constants_MOD_datatypeeq
    __mpi_constants_MOD_opeq __mpi_constants_MOD_requesteq __mpi_constants_MOD_messageeq
    __mpi_constants_MOD_infoeq __mpi_constants_MOD_errhandlereq __mpi_constants_MOD_wineq
    __mpi_constants_MOD_fileeq __mpi_constants_MOD_sessioneq
);
export!(unequal:
    mpi_comm_unequal_ mpi_group_unequal_ mpi_datatype_unequal_ mpi_op_unequal_ mpi_request_unequal_
    mpi_message_unequal_ mpi_info_unequal_ mpi_errhandler_unequal_ mpi_win_unequal_ mpi_file_unequal_
    mpi_session_unequal_ __mpi_constants_MOD_commneq __mpi_constants_MOD_groupneq
    __mpi_constants_MOD_datatypeneq __mpi_constants_MOD_opneq __mpi_constants_MOD_requestneq
    __mpi_constants_MOD_messageneq __mpi_constants_MOD_infoneq __mpi_constants_MOD_errhandlerneq
    __mpi_constants_MOD_winneq __mpi_constants_MOD_fileneq __mpi_constants_MOD_sessionneq
);
