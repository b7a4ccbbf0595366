;; A guest with WASI imports of mixed versions. Each function of `probe` takes a number and gives one.
(component $c
  (import "wasi:io/poll@0.2.0" (instance $poll
    (export "pollable" (type $pollable (sub resource)))
    (export "poll" (func (param "in" (list (borrow $pollable))) (result (list u32))))))
  (alias export $poll "pollable" (type $pollable))
  (import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock
    (export "pollable" (type $p (eq $pollable)))
    (export "now" (func (result u64)))
    (export "subscribe-duration" (func (param "when" u64) (result (own $p))))))
  (import "wasi:io/streams@0.2.9" (instance $streams
    (export "output-stream" (type $stream (sub resource)))
    (type $cases (variant (case "last-operation-failed") (case "closed")))
    (export "stream-error" (type $error (eq $cases)))
    (export "[method]output-stream.blocking-write-and-flush"
      (func (param "self" (borrow $stream)) (param "contents" (list u8)) (result (result (error $error)))))))
  (alias export $streams "output-stream" (type $stream))
  (import "wasi:cli/stdout@0.2.9" (instance $stdout
    (export "output-stream" (type $s (eq $stream)))
    (export "get-stdout" (func (result (own $s))))))
  (import "wasi:cli/environment@0.2.3" (instance $environment
    (export "get-environment" (func (result (list (tuple string string)))))))
  (import "wasi:cli/exit@0.2.3" (instance $exit (export "exit" (func (param "status" (result))))))
  (import "wasi:random/random@0.2.12" (instance $random
    (export "get-random-bytes" (func (param "len" u64) (result (list u8))))))
  (import "wasi:sockets/tcp-create-socket@0.2.1" (instance $tcp
    (export "tcp-socket" (type $socket (sub resource)))
    (type $cases (enum "unknown" "access-denied" "not-supported"))
    (export "error-code" (type $error (eq $cases)))
    (export "create-tcp-socket" (func (param "address-family" u8) (result (result (own $socket) (error $error)))))))

  (core module $heap
    (memory (export "memory") 1)
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 4096))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))
  (core func $poll (canon lower (func $poll "poll") (memory $memory) (realloc $realloc)))
  (core func $now (canon lower (func $clock "now")))
  (core func $timer (canon lower (func $clock "subscribe-duration")))
  (core func $drop (canon resource.drop $pollable))
  (core func $write
    (canon lower (func $streams "[method]output-stream.blocking-write-and-flush") (memory $memory)))
  (core func $stdout (canon lower (func $stdout "get-stdout")))
  (core func $environment (canon lower (func $environment "get-environment") (memory $memory) (realloc $realloc)))
  (core func $exit (canon lower (func $exit "exit")))
  (core func $random (canon lower (func $random "get-random-bytes") (memory $memory) (realloc $realloc)))
  (core func $socket (canon lower (func $tcp "create-tcp-socket") (memory $memory)))

  (core module $m
    (import "heap" "memory" (memory 1))
    (import "wasi" "poll" (func $poll (param i32 i32 i32)))
    (import "wasi" "now" (func $now (result i64)))
    (import "wasi" "timer" (func $timer (param i64) (result i32)))
    (import "wasi" "drop" (func $drop (param i32)))
    (import "wasi" "write" (func $write (param i32 i32 i32 i32)))
    (import "wasi" "stdout" (func $stdout (result i32)))
    (import "wasi" "environment" (func $environment (param i32)))
    (import "wasi" "exit" (func $exit (param i32)))
    (import "wasi" "random" (func $random (param i64 i32)))
    (import "wasi" "socket" (func $socket (param i32 i32)))
    (data (i32.const 100) "{\"name\": \"a\", \"version\": \"1\"}")
    (data (i32.const 200) "caf\c3\a9\n\1b[2J")
    (func (export "describe") (param i32 i32) (result i32)
      (i32.store (i32.const 4) (i32.const 100))
      (i32.store (i32.const 8) (i32.const 29))
      i32.const 0)
    ;; Writes the text this many times, in two pieces that split a character.
    (func (export "print") (param $times i64) (result i64) (local $out i32)
      (local.set $out (call $stdout))
      (loop
        (call $write (local.get $out) (i32.const 200) (i32.const 4) (i32.const 16))
        (call $write (local.get $out) (i32.const 204) (i32.const 6) (i32.const 16))
        (br_if 0 (i64.ne (local.tee $times (i64.sub (local.get $times) (i64.const 1))) (i64.const 0))))
      (i64.load8_u (i32.const 16)))
    ;; Waits for the earlier of two timers, which must be the only one that is ready, and gives the time.
    (func (export "sleep") (param $wait i64) (result i64)
      (i32.store (i32.const 32) (call $timer (i64.mul (local.get $wait) (i64.const 2))))
      (i32.store (i32.const 36) (call $timer (local.get $wait)))
      (call $poll (i32.const 32) (i32.const 2) (i32.const 16))
      (if (i32.ne (i32.load (i32.const 20)) (i32.const 1)) (then unreachable))
      (if (i32.ne (i32.load (i32.const 4096)) (i32.const 1)) (then unreachable))
      (call $now))
    ;; Opens 100,000 timers, and drops each unless told to keep it.
    (func (export "timers") (param $keep i64) (result i64) (local $made i64) (local $timer i32)
      (loop
        (local.set $timer (call $timer (i64.const 1)))
        (if (i64.eqz (local.get $keep)) (then (call $drop (local.get $timer))))
        (br_if 0 (i64.lt_u (local.tee $made (i64.add (local.get $made) (i64.const 1))) (i64.const 100000))))
      (local.get $made))
    (func (export "random") (param $length i64) (result i64)
      (call $random (local.get $length) (i32.const 16))
      (i64.load (i32.const 4096)))
    (func (export "variables") (param i64) (result i64)
      (i32.store (i32.const 20) (i32.const -1))
      (call $environment (i32.const 16))
      (i64.load32_u (i32.const 20)))
    ;; Gives the result's case in the low half and the error's in the high one.
    (func (export "socket") (param i64) (result i64)
      (call $socket (i32.const 0) (i32.const 16))
      (i64.load (i32.const 16)))
    (func (export "exit") (param $status i64) (result i64)
      (call $exit (i32.wrap_i64 (local.get $status)))
      unreachable))
  (core instance $i (instantiate $m
    (with "heap" (instance $heap))
    (with "wasi" (instance
      (export "poll" (func $poll)) (export "now" (func $now)) (export "timer" (func $timer))
      (export "drop" (func $drop)) (export "write" (func $write)) (export "stdout" (func $stdout))
      (export "environment" (func $environment)) (export "exit" (func $exit))
      (export "random" (func $random)) (export "socket" (func $socket))))))

  (func $describe (param "host-version" string) (result (result string (error string)))
    (canon lift (core func $i "describe") (memory $memory) (realloc $realloc)))
  (instance $manifest (export "describe" (func $describe)))
  (export "tensorcell:plugin/manifest@1.0.0" (instance $manifest))

  (type $probe (func (param "number" u64) (result u64)))
  (func $print (type $probe) (canon lift (core func $i "print")))
  (func $sleep (type $probe) (canon lift (core func $i "sleep")))
  (func $timers (type $probe) (canon lift (core func $i "timers")))
  (func $random (type $probe) (canon lift (core func $i "random")))
  (func $variables (type $probe) (canon lift (core func $i "variables")))
  (func $socket (type $probe) (canon lift (core func $i "socket")))
  (func $exit (type $probe) (canon lift (core func $i "exit")))
  (instance $probe
    (export "print" (func $print)) (export "sleep" (func $sleep)) (export "timers" (func $timers))
    (export "random" (func $random)) (export "variables" (func $variables)) (export "socket" (func $socket))
    (export "exit" (func $exit)))
  (export "tensorcell:plugin/probe@1.0.0" (instance $probe)))
