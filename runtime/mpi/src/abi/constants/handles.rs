//! The kinds of handle, and the predefined handles of each.

use super::{ABSENT, Constant};

pub struct Kind {
    /// What messages call it.
    pub noun: &'static str,
    pub c_type: &'static str,
    /// Marks the handles that the program makes. It is from 2 to 14, so that none equals one of MPICH's, or -1.
    pub mark: u32,
    /// The null handle comes first.
    pub predefined: &'static [Constant],
}

macro_rules! kinds {
    ($($kind:ident($noun:literal, $c_type:ident, $mark:literal) { $($name:ident = $mpich:literal, $standard:expr;)* })*) => {
        $(pub const $kind: Kind = Kind {
            noun: $noun,
            c_type: stringify!($c_type),
            mark: $mark,
            predefined: &[$(Constant { name: stringify!($name), mpich: $mpich as i32, standard: $standard }),*],
        };)*
        pub const KINDS: &[Kind] = &[$($kind),*];
    };
}

kinds! {
    COMM("communicator", MPI_Comm, 2) {
        MPI_COMM_NULL = 0x0400_0000, 0x100;
        MPI_COMM_WORLD = 0x4400_0000, 0x101;
        MPI_COMM_SELF = 0x4400_0001, 0x102;
    }
    GROUP("group", MPI_Group, 3) {
        MPI_GROUP_NULL = 0x0800_0000, 0x108;
        MPI_GROUP_EMPTY = 0x4800_0000, 0x109;
    }
    DATATYPE("datatype", MPI_Datatype, 4) {
        MPI_DATATYPE_NULL = 0x0c00_0000, 0x200;
        MPI_CHAR = 0x4c00_0101, 0x243;
        MPI_UNSIGNED_CHAR = 0x4c00_0102, 0x245;
        MPI_SHORT = 0x4c00_0203, 0x208;
        MPI_UNSIGNED_SHORT = 0x4c00_0204, 0x20c;
        MPI_INT = 0x4c00_0405, 0x209;
        MPI_UNSIGNED = 0x4c00_0406, 0x20d;
        MPI_LONG = 0x4c00_0807, 0x20a;
        MPI_UNSIGNED_LONG = 0x4c00_0808, 0x20e;
        MPI_LONG_LONG_INT = 0x4c00_0809, 0x20b;
        MPI_FLOAT = 0x4c00_040a, 0x210;
        MPI_DOUBLE = 0x4c00_080b, 0x214;
        MPI_LONG_DOUBLE = 0x4c00_100c, 0x220;
        MPI_BYTE = 0x4c00_010d, 0x247;
        MPI_WCHAR = 0x4c00_040e, 0x23c;
        MPI_PACKED = 0x4c00_010f, 0x207;
        MPI_LB = 0x4c00_0010, ABSENT;
        MPI_UB = 0x4c00_0011, ABSENT;
        MPI_FLOAT_INT = 0x8c00_0000_u32, 0x228;
        MPI_DOUBLE_INT = 0x8c00_0001_u32, 0x229;
        MPI_LONG_INT = 0x8c00_0002_u32, 0x22a;
        MPI_SHORT_INT = 0x8c00_0003_u32, 0x22c;
        MPI_2INT = 0x4c00_0816, 0x22b;
        MPI_LONG_DOUBLE_INT = 0x8c00_0004_u32, 0x22d;
        MPI_SIGNED_CHAR = 0x4c00_0118, 0x244;
        MPI_UNSIGNED_LONG_LONG = 0x4c00_0819, 0x20f;
        MPI_CHARACTER = 0x4c00_011a, 0x21e;
        MPI_INTEGER = 0x4c00_041b, 0x219;
        MPI_REAL = 0x4c00_041c, 0x21a;
        MPI_LOGICAL = 0x4c00_041d, 0x218;
        MPI_COMPLEX = 0x4c00_081e, 0x21b;
        MPI_DOUBLE_PRECISION = 0x4c00_081f, 0x21c;
        MPI_2INTEGER = 0x4c00_0820, 0x232;
        MPI_2REAL = 0x4c00_0821, 0x230;
        MPI_DOUBLE_COMPLEX = 0x4c00_1022, 0x21d;
        MPI_2DOUBLE_PRECISION = 0x4c00_1023, 0x231;
        MPI_REAL2 = 0x4c00_0226, 0x2ca;
        MPI_REAL4 = 0x4c00_0427, 0x2d2;
        MPI_COMPLEX8 = 0x4c00_0828, 0x2db;
        MPI_REAL8 = 0x4c00_0829, 0x2da;
        MPI_COMPLEX16 = 0x4c00_102a, 0x2e3;
        MPI_REAL16 = 0x4c00_102b, 0x2e2;
        MPI_COMPLEX32 = 0x4c00_202c, 0x2eb;
        MPI_INTEGER1 = 0x4c00_012d, 0x2c1;
        MPI_COMPLEX4 = 0x4c00_042e, 0x2d3;
        MPI_INTEGER2 = 0x4c00_022f, 0x2c9;
        MPI_INTEGER4 = 0x4c00_0430, 0x2d1;
        MPI_INTEGER8 = 0x4c00_0831, 0x2d9;
        MPI_INTEGER16 = 0x4c00_1032, 0x2e1;
        MPI_CXX_BOOL = 0x4c00_0133, 0x239;
        MPI_CXX_FLOAT_COMPLEX = 0x4c00_0834, 0x213;
        MPI_CXX_DOUBLE_COMPLEX = 0x4c00_1035, 0x217;
        MPI_CXX_LONG_DOUBLE_COMPLEX = 0x4c00_2036, 0x225;
        MPI_INT8_T = 0x4c00_0137, 0x240;
        MPI_INT16_T = 0x4c00_0238, 0x248;
        MPI_INT32_T = 0x4c00_0439, 0x250;
        MPI_INT64_T = 0x4c00_083a, 0x258;
        MPI_UINT8_T = 0x4c00_013b, 0x241;
        MPI_UINT16_T = 0x4c00_023c, 0x249;
        MPI_UINT32_T = 0x4c00_043d, 0x251;
        MPI_UINT64_T = 0x4c00_083e, 0x259;
        MPI_C_BOOL = 0x4c00_013f, 0x238;
        MPI_C_FLOAT_COMPLEX = 0x4c00_0840, 0x212;
        MPI_C_DOUBLE_COMPLEX = 0x4c00_1041, 0x216;
        MPI_C_LONG_DOUBLE_COMPLEX = 0x4c00_2042, 0x224;
        MPI_AINT = 0x4c00_0843, 0x201;
        MPI_OFFSET = 0x4c00_0844, 0x203;
        MPI_COUNT = 0x4c00_0845, 0x202;
        MPIX_C_FLOAT16 = 0x4c00_0246, ABSENT;
        MPI_LOGICAL1 = 0x4c00_0147, 0x2c0;
        MPI_LOGICAL2 = 0x4c00_0248, 0x2c8;
        MPI_LOGICAL4 = 0x4c00_0449, 0x2d0;
        MPI_LOGICAL8 = 0x4c00_084a, 0x2d8;
        MPI_LOGICAL16 = 0x4c00_104b, 0x2e0;
        MPIX_BFLOAT16 = 0x4c00_024c, ABSENT;
    }
    OP("operator", MPI_Op, 5) {
        MPI_OP_NULL = 0x1800_0000, 0x020;
        MPI_MAX = 0x5800_0001, 0x023;
        MPI_MIN = 0x5800_0002, 0x022;
        MPI_SUM = 0x5800_0003, 0x021;
        MPI_PROD = 0x5800_0004, 0x024;
        MPI_LAND = 0x5800_0005, 0x030;
        MPI_BAND = 0x5800_0006, 0x028;
        MPI_LOR = 0x5800_0007, 0x031;
        MPI_BOR = 0x5800_0008, 0x029;
        MPI_LXOR = 0x5800_0009, 0x032;
        MPI_BXOR = 0x5800_000a, 0x02a;
        MPI_MINLOC = 0x5800_000b, 0x038;
        MPI_MAXLOC = 0x5800_000c, 0x039;
        MPI_REPLACE = 0x5800_000d, 0x03c;
        MPI_NO_OP = 0x5800_000e, 0x03d;
    }
    REQUEST("request", MPI_Request, 6) {
        MPI_REQUEST_NULL = 0x2c00_0000, 0x180;
    }
    MESSAGE("message", MPI_Message, 7) {
        MPI_MESSAGE_NULL = 0x2c00_0000, 0x128;
        MPI_MESSAGE_NO_PROC = 0x6c00_0000, 0x129;
    }
    INFO("info object", MPI_Info, 8) {
        MPI_INFO_NULL = 0x1c00_0000, 0x130;
        MPI_INFO_ENV = 0x5c00_0001, 0x131;
    }
    ERRHANDLER("error handler", MPI_Errhandler, 9) {
        MPI_ERRHANDLER_NULL = 0x1400_0000, 0x140;
        MPI_ERRORS_ARE_FATAL = 0x5400_0000, 0x141;
        MPI_ERRORS_RETURN = 0x5400_0001, 0x143;
        MPIR_ERRORS_THROW_EXCEPTIONS = 0x5400_0002, ABSENT;
        MPI_ERRORS_ABORT = 0x5400_0003, 0x142;
    }
    WINDOW("window", MPI_Win, 10) {
        MPI_WIN_NULL = 0x2000_0000, 0x110;
    }
    FILE("file", MPI_File, 11) {
        MPI_FILE_NULL = 0x0000_0000, 0x118;
    }
    SESSION("session", MPI_Session, 12) {
        MPI_SESSION_NULL = 0x3800_0000, 0x120;
    }
}
