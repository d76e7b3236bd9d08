# shellcheck shell=bash
# Runs the targets of fuzz/ under cargo-fuzz.

CARGO_FUZZ_VERSION=0.13.2

need_cargo_fuzz() {
    local dir=$CACHE/cargo-fuzz-$CARGO_FUZZ_VERSION
    have cargo-fuzz && return
    install_once "$dir" cargo install cargo-fuzz --version "$CARGO_FUZZ_VERSION" --locked --debug --root "$dir" || exit
    PATH=$PATH:$dir/bin
}

run_fuzz() {
    local seconds=600 targets=() target
    while (($# > 0)); do
        if [[ $1 == --seconds && ${2:-} =~ ^[1-9][0-9]*$ ]]; then
            seconds=$2
            shift
        elif [[ -e fuzz/targets/$1.rs ]]; then
            targets+=("$1")
        else
            die "usage: ./dev fuzz [TARGET...] [--seconds N], where a TARGET is one of: $(basename -s .rs fuzz/targets/*.rs | xargs)"
        fi
        shift
    done
    ((${#targets[@]} > 0)) || mapfile -t targets < <(basename -s .rs fuzz/targets/*.rs)
    need_cargo
    need_cargo_fuzz
    # So that the dependencies are the versions that we ship.
    [[ fuzz/Cargo.lock -nt Cargo.lock ]] || cp Cargo.lock fuzz
    cd fuzz || exit
    for target in "${targets[@]}"; do
        say "fuzzing $target for $seconds s"
        # The parsers are safe Rust, so the dev profile's checks do a sanitizer's job, and on stable.
        RUSTFLAGS='--cfg parsers_only' cargo fuzz run --dev --sanitizer none "$target" -- \
            -dict="corpus/$target.dict" -max_total_time="$seconds" -max_len=4096 -len_control=20 \
            -timeout=30 -rss_limit_mb=1024 -print_final_stats=1
    done
}
