# shellcheck shell=bash
# ./dev chaos. It kills its servers, so each run has its own: under one folder, a stack `shared` with
# the brokers and the registry, and a stack for each lane with its database.

# stop_chaos FOLDER...: stops whatever runs out of these, and keeps its log if $CHAOS_LOGS says where.
stop_chaos() {
    local folder server STACK
    for folder in "$@"; do
        for server in "$folder"/*/*/; do
            [[ -e $server/pid ]] || continue
            server=${server%/}
            STACK=${server%/*} server=${server##*/}
            if [[ -n ${CHAOS_LOGS:-} && -e $STACK/$server/log ]]; then
                cp "$STACK/$server/log" "$CHAOS_LOGS/${STACK##*/}-$server.log"
            fi
            # A frozen PostgreSQL would not heed its signal.
            ! is_running "$server" || kill -CONT "$(<"$STACK/$server/pid")"
            stop_server "$server"
        done
        rm -rf "$folder"
    done
}

# Builds a copy of the sources whose checkpoint commits after its rows. With a version of its own,
# and as an example, it shares the dependencies of the usual build and overwrites nothing of it.
export_broken_binary() {
    local target copy
    need_cargo
    target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
    copy=$target/broken
    rm -rf "$copy"
    mkdir -p "$copy/examples"
    cp -Rp Cargo.toml Cargo.lock README.md src tests benches "$copy"
    cp src/main.rs "$copy/examples/broken_rowferry.rs"
    sed -i '0,/^version = "\(.*\)"/s//version = "\1-broken"/' "$copy/Cargo.toml"
    sed -i 's/if self.is_transactional() {/& self.sink.commit()?;/' "$copy/src/pipeline/run/batch_writer.rs"
    ! cmp --silent {.,"$copy"}/src/pipeline/run/batch_writer.rs || die "scripts/chaos.sh no longer finds the line to break"
    cargo build --manifest-path "$copy/Cargo.toml" --target-dir "$target" --example broken_rowferry
    export ROWFERRY_BIN=$target/debug/examples/broken_rowferry
}

# start_chaos_brokers COUNT PORT...: takes two ports for each.
start_chaos_brokers() {
    local count=$1 ports=("${@:2}") id controllers='' formatting=()
    # Its life is short, so compiling well would cost more than it saves.
    local KAFKA_JAVA_OPTIONS=(-Xms256m -Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.showDateTime=true
        -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS)
    need_kafka
    TEST_KAFKA=''
    for ((id = 1; id <= count; id++)); do
        controllers+=${controllers:+,}${ports[count + id - 1]}
        TEST_KAFKA+=${TEST_KAFKA:+,}127.0.0.1:${ports[id - 1]}
    done
    for ((id = 1; id <= count; id++)); do
        mkdir "$STACK/kafka$id"
        echo "${ports[id - 1]}" >"$STACK/kafka$id/port"
        # A killed broker is let back in, and its partitions get other leaders, when its session ends.
        # A partition forgets a producer after a pause that even the shortest run has.
        launch_kafka "kafka$id" "$id" "$controllers" \
            {default,offsets.topic,transaction.state.log}".replication.factor=$count" \
            {min.insync.replicas,transaction.state.log.min.isr}"=$((count / 2 + 1))" \
            producer.id.expiration.ms=2000 producer.id.expiration.check.interval.ms=250 \
            broker.session.timeout.ms=6000 broker.heartbeat.interval.ms=1000 replica.lag.time.max.ms=10000 &
        formatting+=($!)
    done
    for id in "${formatting[@]}"; do
        wait "$id"
    done
    export TEST_KAFKA
}

# start_chaos_servers FOLDER BROKERS LANE...: tests/chaos waits until they serve.
start_chaos_servers() {
    local folder=$1 brokers=$2 lane database port ports=() STACK
    # All at once, as none is taken until its server has come up.
    while ((${#ports[@]} < 2 * brokers + $#)); do
        port=$(free_port)
        [[ " ${ports[*]} " == *" $port "* ]] || ports+=("$port")
    done
    for lane in "${@:3}"; do
        STACK=$folder/$lane database=${lane%-*}
        mkdir -p "$STACK/$database"
        echo "${ports[-1]}" >"$STACK/$database/port"
        unset 'ports[-1]'
        if [[ $database == mysql ]]; then
            # With no flush at all, a kill would leave commits in the binlog that the tables have lost.
            start_mysql --innodb-flush-log-at-trx-commit=2 --transaction-isolation=READ-COMMITTED
        else
            start_postgres
        fi
        export "TEST_${database^^}_BIN=$(<"$STACK/$database/bin")"
    done
    STACK=$folder/shared
    mkdir -p "$STACK/registry"
    echo "${ports[-1]}" >"$STACK/registry/port"
    # In a file, as a real registry outlives a kill. An empty one would give old ids to new schemas.
    launch_registry registry "-Dquarkus.datasource.jdbc.url=jdbc:h2:file:$STACK/registry/data;WRITE_DELAY=0;FILE_LOCK=FS"
    export TEST_REGISTRY=http://127.0.0.1:${ports[-1]}/apis/ccompat/v6
    start_chaos_brokers "$brokers" "${ports[@]}"
}

run_chaos() {
    local seed is_broken brokers lanes
    CHAOS_FOLDER=$STACK-chaos-$$
    export_python
    trap 'stop_chaos "$CHAOS_FOLDER"' EXIT
    trap 'exit 130' INT
    trap 'exit 143' TERM
    mkdir -p "$CHAOS_FOLDER"
    "$TEST_PYTHON" -B -m tests.chaos.options "$CHAOS_FOLDER/needs" "$@"
    [[ -e $CHAOS_FOLDER/needs ]] || return 0
    read -r seed is_broken brokers lanes <"$CHAOS_FOLDER/needs"
    "$TEST_PYTHON" -B -m unittest --quiet tests.chaos.test_checker tests.chaos.test_plan
    [[ $is_broken == False ]] || export_broken_binary
    export_binary dev debug
    CHAOS_LOGS=${CARGO_TARGET_DIR:-target}/chaos/$(date +%Y%m%d-%H%M%S)-$$
    mkdir -p "$CHAOS_LOGS"
    # shellcheck disable=SC2086 # One argument for each lane.
    start_chaos_servers "$CHAOS_FOLDER" "$brokers" $lanes
    "$TEST_PYTHON" -B -u -m tests.chaos "$CHAOS_FOLDER" "$CHAOS_LOGS" "$@" --seed "$seed"
}
