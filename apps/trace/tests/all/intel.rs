use tierlink_trace::Trace;

use crate::script::{assert_fails, file, micros};

const HEADER: &str = "CLKPERIOD 1.0E-7\nEVENTBITS 13\nCOMDEF 2 2 0:1:1 NAME \"COMM_WORLD\"\nNCPUS 2\n\
    DEFSTATE 202 ACT 10 \"MPI_Send\"\nDEFSTATE 224 ACT 10 \"MPI_Wait\"\nDEFSTATE 506 ACT 5 \"User_Code\"\n";

/// Tag 2 overtakes tag 1.
const EVENTS: &str = "
0 EXCHEXT CPU 1 DOWNTO 506
100 EXCHEXT CPU 2 DOWNTO 506
200 EXCHEXT CPU 2 DOWNTO 224
1000 EXCHEXT CPU 1 DOWNTO 202
1000 SENDMSG 2 1 FROM 1 TO 2 LEN 4 FUNCTION 202
1100 SENDMSG 2 2 FROM 1 TO 2 LEN 60 FUNCTION 202
1200 EXCHEXT CPU 1 UPTO 506
1500 RECVMSG 2 2 BY 2 FROM 1 LEN 60 FUNCTION 224
1800 RECVMSG 2 1 BY 2 FROM 1 LEN 4 FUNCTION 224
1800 EXCHEXT CPU 2 UPTO 506
2000 EXCHEXT CPU 1 UPTO NOACT
3000 EXCHEXT CPU 2 UPTO NOACT
";

fn read(text: &str) -> tierlink_trace::Result<Trace> {
    let (_dir, path) = file(text);
    Trace::read(path)
}

#[test]
fn records_become_the_condensed_graph() {
    let text = format!("{HEADER}{EVENTS}");
    let scanned = text.replace("DOWNTO", "DOWNT0").replace("RECVMSG", "RECVMMSG");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n").replace(' ', "\t").to_lowercase());
    for text in [text, scanned, windows] {
        let trace = read(&text).unwrap();
        assert_eq!(
            trace.graph().to_string(),
            "digraph G {\n\"n0\" [ label = \"0-180\"];\n\"n1\" [ label = \"1-130\"];\n\"n0\" -> \"n1\" [ label=\"2-64-120\" ];\n}\n"
        );
        assert_eq!(micros(trace.summary().per_rank[1].waiting_seconds), 90);
    }
}

#[test]
fn an_excerpt_is_incomplete() {
    assert!(read(&format!("{HEADER}{EVENTS}")).unwrap().is_complete());
    let trace = read(&format!("{HEADER}...{EVENTS}")).unwrap();
    assert!(!trace.is_complete() && !trace.graph().is_complete());
}

#[test]
fn bad_records_are_refused_with_their_line() {
    for (record, cause) in [
        ("1 SENDMSG 2 1 FROM 0 TO 2 LEN 4", ":8: CPU 0 is not among CPUs 1 to 2"),
        ("1 SENDMSG 2 1 FROM 1 TO 2 LEN", ":8: expected a length in bytes, but the line ends"),
        ("1 EXCHEXT CPU 1 SIDEWAYS 4", ":8: expected DOWNTO or UPTO"),
        ("18446744073709551615 EXCHEXT CPU 1 DOWNTO 4", ":8: the time is out of range"),
        ("5 GLOBALOP 1 ON 1", ":8: GLOBALOP is not read"),
        (
            "5 SENDMSGS 2 1 FROM 1 TO 2 LEN 4",
            ":8: records of the kind `SENDMSGS` are not read; did you mean `SENDMSG`?",
        ),
        ("-5 SENDMSG 2 1 FROM 1 TO 2 LEN 4", ":8: records of the kind `-5` are not read"),
        ("9 EXCHEXT CPU 1 DOWNTO 4\n8 EXCHEXT CPU 1 UPTO NOACT", ":9: this record is earlier"),
        ("CLKPERIOD 1.0E-6", ":8: CLKPERIOD is given twice"),
        ("NCPUS 4", ":8: NCPUS is given twice"),
    ] {
        assert_fails(read(&format!("{HEADER}{record}")), cause);
    }
    assert_fails(read("NCPUS 99999999999"), ":1: NCPUS must be from 1 to");
    assert_fails(read("NCPUS 1\n1 EXCHEXT CPU 1 DOWNTO 4"), ":2: CLKPERIOD must come before");
}
