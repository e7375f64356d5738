//! Tables of times as people save them.

use std::path::Path;

use super::table;

/// Each row as `name=nanoseconds`, or the message.
fn read(text: &str) -> String {
    let describe = |row: table::Row| format!("{}={}", row.kernel, row.time.map_or(-1.0, |time| time.ns()));
    match table::read(Path::new("t.csv"), text) {
        Ok(rows) => rows.into_iter().map(describe).collect::<Vec<_>>().join(" "),
        Err(error) => error.to_string(),
    }
}

#[test]
fn every_usual_form_gives_the_same_times() {
    for text in [
        "kernel,time\nnorm,12.5us\ngemm,1250us\nsum,\n",
        " Kernel , TIME \r\n norm , 12.5 US \r\n\r\n\"gemm\", \"1.25ms\"\r\nsum\r\n,\r\n",
        "kernel,time\rnorm,12.5us\rgemm,1250us\rsum,",
        "Measured on Monday\n\nowner,time (µs),kernel_name\nann,12.5,norm\n\"b, c\",\"1,250\",gemm\n,,sum\n",
        "sep=;\nkernel;time_us\nnorm;12,5\ngemm;1.250\nsum;\n",
        "kernel\ttime [ms]\nnorm\t1.25E-02\n# A remark.\ngemm\t1250us\nsum\t\n",
    ] {
        assert_eq!(read(text), "norm=12500 gemm=1250000 sum=-1", "{text}");
    }
}

#[test]
fn what_could_be_misread_is_refused_with_its_line() {
    for (text, message) in [
        ("", "t.csv: the file is empty"),
        ("norm,12us\n", "no line names the columns `kernel` and `time`, and the first is `norm,12us`"),
        ("kernel,time,Time (us)\n", "t.csv:1: two columns are called `time`"),
        ("kernel,time\r\n\r\nnorm,12.5\r\n", "t.csv:3: the time of `norm`: `12.5` has no unit"),
        ("kernel;time (us)\nnorm;1,250\n", "t.csv:2: the time of `norm`: `1,250` may have a decimal mark or"),
        ("kernel,time (us)\nnorm,12,5\n", "t.csv:2: this row has more cells than the header"),
        ("kernel;time (us)\nnorm;1\u{a0}250,25\n", "has a space or an apostrophe between its digits"),
        ("kernel,time\nnorm,#N/A\n", "`#N/A` is not a time"),
        ("kernel,time\nnorm,-3us\n", "`-3us` is not a time from 0 up"),
        ("kernel,time\nnorm,3KiB\n", "`3KiB` does not end in a unit of time"),
        ("kernel,time\nnorm,1.2.3us\n", "`1.2.3us` is not a time"),
        ("kernel,time\nnorm,5000000s\n", "past the limit"),
        ("kernel,time\n,3us\n", "t.csv:2: the time `3us` has no kernel"),
        ("kernel,time\n\"norm,3us\ngemm,4us\n", "t.csv:2: a quote opens here"),
    ] {
        assert!(read(text).contains(message), "{text}: {}", read(text));
    }
}
