# shellcheck shell=bash
# ./dev patroni. tests/patroni starts its three nodes itself, each in a folder under $STACK/patroni.

# Debian's Patroni knows no newer server.
PATRONI_POSTGRES=15

# With Raft, the nodes are their own configuration store.
need_patroni() {
    [[ $(patroni --version 2>/dev/null) ]] && /usr/bin/python3 -c 'import pysyncobj' 2>/dev/null && return
    debian_install patroni python3-pysyncobj || die "install Patroni with Raft (Debian: patroni python3-pysyncobj)"
}

# Stops what an interrupted run has left. Patroni goes first, or it would restart its server.
stop_patroni() {
    local file pid signal
    for file in "$STACK"/patroni/node*/pid "$STACK"/patroni/node*/data/postmaster.pid; do
        pid=$(head -n 1 "$file" 2>/dev/null) || continue
        signal=KILL
        [[ $file != *postmaster.pid ]] || signal=QUIT
        [[ $(ps -ww -o args= -p "$pid") != *"$STACK/patroni/"* ]] || kill "-$signal" "$pid"
    done
}

run_patroni() {
    local ports=() port
    SERVERS=(kafka registry)
    export_binary dev debug
    need_patroni
    TEST_POSTGRES_BIN=$(postgres_bin "$PATRONI_POSTGRES")
    export TEST_POSTGRES_BIN
    while ((${#ports[@]} < 9)); do
        port=$(free_port)
        [[ " ${ports[*]} " == *" $port "* ]] || ports+=("$port")
    done
    run_script patroni tests.patroni --ports "${ports[@]}"
}
