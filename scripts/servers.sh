# shellcheck shell=bash
# Starts and stops this checkout's databases, Kafka and schema registry, through launch.sh.
# Each server has a folder $STACK/NAME, with its data, `command`, `log`, `port` and `pid`.

LAUNCHER=$PWD/scripts/launch.sh
SERVERS=(postgres kafka registry)
START_SECONDS=240
# Kafka's own defaults. The serial collector's pauses would decide any p99.
KAFKA_JAVA_OPTIONS=(-Xms1g -Xmx1g -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35)
# The servers that this run started, and so has to stop.
STARTED=()

is_listening() {
    (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# Picks below the range of outgoing ports, so that no client takes it before the server binds it.
free_port() {
    local port
    while port=$((20000 + RANDOM % 10000)) && is_listening "$port"; do :; done
    echo "$port"
}

port_of() {
    cat "$STACK/$1/port"
}

# A process id alone is not enough: after a reboot it may be someone else's.
is_running() {
    local pid
    pid=$(cat "$STACK/$1/pid" 2>/dev/null) && [[ $(ps -ww -o args= -p "$pid") == *"$STACK/$1"* ]]
}

# launch NAME COMMAND...: the command line has to mention the server's folder.
launch() {
    local dir=$STACK/$1
    shift
    printf '%s\0' "$@" >"$dir/command"
    # Job control gives it a process group of its own, out of the reach of Ctrl-C.
    (
        set -m
        cd "$dir" || exit
        nohup "$@" >>log 2>&1 </dev/null 9>&- &
        echo $! >pid
    )
}

# init_server NAME KIND ARGUMENT...: see launch.sh.
init_server() {
    "$LAUNCHER" "init-$2" "$STACK/$1" "${@:3}" >"$STACK/$1/log" 2>&1 || server_failed "$1"
}

# run_server NAME KIND ARGUMENT...: see launch.sh.
run_server() {
    launch "$1" "$LAUNCHER" "run-$2" "$STACK/$1" "${@:3}"
}

# start_cluster NAME BIN
start_cluster() {
    echo "$2" >"$STACK/$1/bin"
    init_server "$1" postgres "$2"
    run_server "$1" postgres "$2" "$(port_of "$1")"
}

cluster_is_ready() {
    "$(<"$STACK/$1/bin")/pg_isready" --quiet --host 127.0.0.1 --port "$(port_of "$1")" --username postgres
}

start_postgres() {
    local bin
    bin=$(postgres_bin "${POSTGRES_VERSION:-}") || exit
    start_cluster postgres "$bin"
}

postgres_is_ready() {
    cluster_is_ready postgres
}

start_postgres_extended() {
    local bin
    bin=$(extended_postgres_bin) || exit
    start_cluster postgres_extended "$bin"
}

postgres_extended_is_ready() {
    cluster_is_ready postgres_extended
}

start_postgres_other() {
    local bin
    bin=$(postgres_bin "$POSTGRES_OTHER_VERSION") || exit
    start_cluster postgres_other "$bin"
}

postgres_other_is_ready() {
    cluster_is_ready postgres_other
}

# Its arguments are further options of the server.
start_mysql() {
    local bin template log=--innodb-redo-log-capacity
    bin=$(mysql_bin) && template=$(mysql_template "$bin") || exit
    echo "$bin" >"$STACK/mysql/bin"
    init_server mysql mysql "$template"
    echo "${MYSQL_VERSION:-$MYSQL_DEFAULT}" >"$STACK/mysql/version"
    [[ ! -e $bin/mariadbd ]] || log=--innodb-log-file-size
    run_server mysql mysql "$bin" "$(port_of mysql)" "$log=512M" "$@"
}

mysql_is_ready() {
    grep -q 'mysqld: ready for connections' "$STACK/mysql/log"
}

# launch_kafka NAME NODE CONTROLLER_PORTS SETTING...: see launch.sh.
launch_kafka() {
    need_kafka
    init_server "$1" kafka "$2" "$(port_of "$1")" "${@:3}"
    run_server "$1" kafka "${KAFKA_JAVA_OPTIONS[@]}"
}

start_kafka() {
    local port controller
    port=$(port_of kafka)
    while controller=$(free_port) && ((controller == port)); do :; done
    echo "${KAFKA_VERSION:-$KAFKA_DEFAULT}" >"$STACK/kafka/version"
    launch_kafka kafka 1 "$controller"
}

kafka_is_ready() {
    grep -qE 'Kafka Server started|KafkaServer id=1\] started' "$STACK/kafka/log"
}

# launch_registry NAME JAVA_OPTION...
launch_registry() {
    need_registry
    # One worker thread, because concurrent registrations deadlock its in-memory database.
    launch "$1" java -Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData \
        -Djava.io.tmpdir="$STACK/$1" -Dquarkus.log.console.level=WARN -Dquarkus.thread-pool.max-threads=1 \
        -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port="$(port_of "$1")" "${@:2}" -jar "$REGISTRY_JAR"
}

# answers NAME PATH: whether a GET succeeds.
answers() {
    (
        exec 3<>"/dev/tcp/127.0.0.1/$(port_of "$1")" &&
            printf 'GET %s HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n' "$2" >&3 &&
            read -r -t 30 _ status _ <&3 && [[ $status == 200 ]]
    ) 2>/dev/null
}

registry_answers() {
    answers "$1" /apis/ccompat/v6/subjects
}

start_registry() {
    launch_registry registry
}

registry_is_ready() {
    registry_answers registry
}

# It is launched beside Kafka, and waits for it.
start_connect() {
    local dir=$STACK/connect
    need_connect
    need_scripting
    javac -J-XX:TieredStopAtLevel=1 -proc:none -cp "$CONNECT_CLASSPATH" -d "$dir" \
        tests/compat/Mark.java tests/takeover/Throttle.java >"$dir/log" 2>&1 || server_failed connect
    CONNECT_CLASSPATH=$CONNECT_CLASSPATH:$SCRIPTING_CLASSPATH launch_standalone connect
}

start_connect_sink() {
    need_sink
    CONNECT_CLASSPATH=$SINK_CLASSPATH launch_standalone connect_sink
}

# launch_standalone NAME
launch_standalone() {
    cat scripts/connect.properties - >"$STACK/$1/worker.properties" <<PROPERTIES
bootstrap.servers=127.0.0.1:$(port_of kafka)
listeners=http://127.0.0.1:$(port_of "$1")
offset.storage.file.filename=$STACK/$1/offsets
PROPERTIES
    launch_connect "$1" ConnectStandalone
}

# In distributed mode, some of the REST API's answers differ.
start_connect_cluster() {
    need_connect
    cat scripts/connect.properties scripts/connect-cluster.properties - >"$STACK/connect_cluster/worker.properties" <<PROPERTIES
bootstrap.servers=127.0.0.1:$(port_of kafka)
listeners=http://127.0.0.1:$(port_of connect_cluster)
PROPERTIES
    launch_connect connect_cluster ConnectDistributed
}

# launch_connect NAME CLASS
launch_connect() {
    local dir=$STACK/$1
    launch "$1" java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData \
        -Duser.timezone=UTC -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
        -Dorg.slf4j.simpleLogger.log.org.apache.kafka.connect.runtime.Connect=info \
        -cp "$dir:$CONNECT_CLASSPATH" "org.apache.kafka.connect.cli.$2" "$dir/worker.properties"
}

connect_is_ready() {
    grep -q 'Kafka Connect started' "$STACK/connect/log"
}

# Its health answers before its other resources do.
connect_sink_is_ready() {
    answers connect_sink /health && answers connect_sink /connectors
}

connect_cluster_is_ready() {
    answers connect_cluster /health && answers connect_cluster /connectors
}

server_failed() {
    tail -n 20 "$STACK/$1/log" >&2
    die "$1 did not start; the end of its log is above"
}

await_server() {
    local deadline=$((SECONDS + START_SECONDS))
    until "$1_is_ready"; do
        sleep 0.5
        { is_running "$1" && ((SECONDS < deadline)); } || server_failed "$1"
    done
}

stop_server() {
    local signal=KILL deadline=$((SECONDS + 60))
    # The data is thrown away, so nothing needs a clean stop; SIGQUIT takes the backends along.
    [[ $1 == postgres* ]] && signal=QUIT
    [[ $1 != patroni ]] || stop_patroni
    if is_running "$1"; then
        kill "-$signal" "$(<"$STACK/$1/pid")"
        while is_running "$1"; do
            ((SECONDS < deadline)) || die "$1 (process $(<"$STACK/$1/pid")) does not stop"
            sleep 0.1
        done
    fi
    rm -rf "${STACK:?}/$1"
}

check_postgres_version() {
    [[ -n ${POSTGRES_VERSION:-} ]] && is_running postgres || return 0
    [[ $(<"$STACK/postgres/data/PG_VERSION") == "$POSTGRES_VERSION" ]] ||
        die "another PostgreSQL version is running; run ./dev down first"
}

# check_version NAME WANTED
check_version() {
    [[ -n $2 ]] && is_running "$1" || return 0
    [[ $(<"$STACK/$1/version") == "$2" ]] ||
        die "another version of $1 is running; run ./dev down first"
}

# Starts the servers that are not running.
start_servers() {
    local server
    mkdir -p "$STACK"
    lock "$STACK.lock"
    check_postgres_version
    check_version mysql "${MYSQL_VERSION:-}"
    check_version kafka "${KAFKA_VERSION:-}"
    for server in "${SERVERS[@]}"; do
        is_running "$server" && continue
        say "starting $server"
        STARTED+=("$server")
        rm -rf "${STACK:?}/$server"
        mkdir "$STACK/$server"
        free_port >"$STACK/$server/port"
        "start_$server"
    done
    for server in "${SERVERS[@]}"; do
        await_server "$server"
    done
    unlock
}

# stop_servers NAME...
stop_servers() {
    local server
    for server in "$@"; do
        stop_server "$server"
    done
    rmdir "$STACK" 2>/dev/null || true
}

# Starts the servers that are not running, and stops those again when the script ends.
borrow_servers() {
    trap 'stop_servers "${STARTED[@]}"' EXIT
    trap 'exit 130' INT
    trap 'exit 143' TERM
    start_servers
}

keep_servers() {
    STARTED=()
}

# export_postgres NAME
export_postgres() {
    TEST_POSTGRES_PORT=$(port_of "$1")
    TEST_POSTGRES_BIN=$(<"$STACK/$1/bin")
    export TEST_POSTGRES_PORT TEST_POSTGRES_BIN
}

# Exports the addresses of the running servers.
export_mysql() {
    TEST_MYSQL_PORT=$(port_of mysql)
    TEST_MYSQL_BIN=$(<"$STACK/mysql/bin")
    TEST_MYSQL_TEMPLATE=$(mysql_template "$TEST_MYSQL_BIN")
    MYSQL_VERSION=$(<"$STACK/mysql/version")
    export TEST_MYSQL_PORT TEST_MYSQL_BIN TEST_MYSQL_TEMPLATE MYSQL_VERSION
}

export_servers() {
    local server
    for server in "${SERVERS[@]}"; do
        is_running "$server" || die "$server is not running; run ./dev up"
    done
    if is_running postgres; then
        export_postgres postgres
    fi
    if is_running mysql; then
        export_mysql
    fi
    TEST_KAFKA=127.0.0.1:$(port_of kafka)
    TEST_REGISTRY=http://127.0.0.1:$(port_of registry)/apis/ccompat/v6
    export TEST_KAFKA TEST_REGISTRY
}
