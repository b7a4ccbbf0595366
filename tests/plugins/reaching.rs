//! Passes that try to access the machine, and log what they get.

use tensorcell_sdk::{Graph, Pass, Plugin, Result, log, option, read_file, write_file};

#[allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "generated code")]
mod system {
    wit_bindgen::generate!({
        inline: "package test:reaching;
            world reaching {
                import wasi:cli/environment@0.2.0;
                import wasi:clocks/wall-clock@0.2.0;
                import wasi:filesystem/preopens@0.2.0;
                import wasi:sockets/tcp-create-socket@0.2.0;
            }
            package wasi:cli@0.2.0 {
                interface environment {
                    get-environment: func() -> list<tuple<string, string>>;
                    get-arguments: func() -> list<string>;
                }
            }
            package wasi:clocks@0.2.0 {
                interface wall-clock {
                    record datetime { seconds: u64, nanoseconds: u32 }
                    now: func() -> datetime;
                }
            }
            package wasi:filesystem@0.2.0 {
                interface preopens {
                    resource descriptor;
                    get-directories: func() -> list<tuple<descriptor, string>>;
                }
            }
            package wasi:sockets@0.2.0 {
                interface tcp-create-socket {
                    resource tcp-socket;
                    enum family { ipv4, ipv6 }
                    enum error-code { unknown, access-denied }
                    create-tcp-socket: func(address-family: family) -> result<tcp-socket, error-code>;
                }
            }",
        generate_all,
    });
}

tensorcell_sdk::export!(
    Plugin::new("reaching", "1.0.0")
        .pass(Pass::new("look", look))
        .pass(Pass::new("read", read).option("path", String::new(), ""))
        .pass(Pass::new("write", |_| write_file(&option::<String>("path"), b"written")).option(
            "path",
            String::new(),
            ""
        ))
        .pass(Pass::new("flood", flood).option("bytes", 0i64, ""))
        .pass(Pass::new("fold-constants", |_| Ok(())))
);

fn look(_: Graph) -> Result {
    use system::wasi::sockets::tcp_create_socket::{Family, create_tcp_socket};
    use system::wasi::{cli::environment, clocks::wall_clock, filesystem::preopens};
    log!("variables {:?}, arguments {:?}", environment::get_environment(), environment::get_arguments());
    log!("second {}, folders {}", wall_clock::now().seconds, preopens::get_directories().len());
    log!("socket {}", create_tcp_socket(Family::Ipv4).is_ok());
    Ok(())
}

fn read(_: Graph) -> Result {
    log(&String::from_utf8(read_file(&option::<String>("path"))?)?);
    Ok(())
}

fn flood(_: Graph) -> Result {
    let data = vec![1; option::<i64>("bytes") as usize];
    (0u64..).try_for_each(|number| write_file(&number.to_string(), &data))
}
