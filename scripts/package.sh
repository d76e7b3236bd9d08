# shellcheck shell=bash
# ./dev package: installs rowferry in the two ways that users do, and runs the demo with each.

# install_into ROOT SOURCE...: the checkout's target folder saves building the dependencies again.
install_into() {
    CARGO_INCREMENTAL=0 cargo install --locked --debug --target-dir "${CARGO_TARGET_DIR:-target}" --root "$@"
}

# install_from_crate FOLDER: unpacked out there, the build can include no file that the crate lacks.
install_from_crate() {
    local missing
    # Cargo leaves out a folder that is a package of its own.
    missing=$(comm -23 <(git ls-files -- ':!fuzz' | sort) <(cargo package --locked --allow-dirty --list | sort))
    [[ -z $missing ]] || die "the crate lacks these files: $missing"
    cargo package --locked --allow-dirty --no-verify --target-dir "$1"
    tar --extract --touch --strip-components 1 --file "$1"/package/rowferry-*.crate --one-top-level="$1/source"
    install_into "$1" --path "$1/source"
}

# install_from_git FOLDER: from a new repository that holds the work tree as it is now.
install_from_git() {
    local git=(git --git-dir "$1/rowferry.git" --work-tree . -c user.name=dev -c user.email=dev@localhost)
    git init --quiet --bare "$1/rowferry.git"
    "${git[@]}" add --all
    "${git[@]}" commit --quiet --no-gpg-sign --message 'The work tree'
    install_into "$1" --git "file://$1/rowferry.git" rowferry
}

run_package() {
    local source
    need_cargo
    rm -rf "$STACK/package"
    for source in crate git; do
        mkdir -p "$STACK/package/$source"
        "install_from_$source" "$STACK/package/$source"
    done
    STARTED+=(package)
    for source in crate git; do
        say "running the demo with the binary from the $source"
        ROWFERRY_BIN=$STACK/package/$source/bin/rowferry run_demo
    done
}
