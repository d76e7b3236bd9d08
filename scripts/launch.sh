#!/usr/bin/env bash
# The one place that knows how to set up and run PostgreSQL, MySQL and a Kafka broker. ./dev, the
# Rust tests and the benchmarks all start theirs through it.
#
# A server keeps its files in FOLDER, which has to exist. A `run-` command becomes the server, so the
# caller has its process id and its output, and can run the same command again after a kill.
#
#   probe-postgres FOLDER BIN
#   init-postgres  FOLDER BIN [SETTING...]
#   run-postgres   FOLDER BIN PORT
#   init-mysql     FOLDER TEMPLATE
#   run-mysql      FOLDER BIN PORT [OPTION...]
#   init-kafka     FOLDER NODE PORT CONTROLLER_PORTS [SETTING...] [-- FORMAT_OPTION...]
#   run-kafka      FOLDER [JAVA_OPTION...]
#
# A SETTING is lines of the server's configuration file, and a later one overrides an earlier one.
# MySQL's commands also run MariaDB, and under MYSQL_VERSION=stock a MySQL with its default binlog.
# Kafka's commands need KAFKA_CLASSPATH. Under KAFKA_VERSION=2.8 there is one node, with ZooKeeper on
# its controller's port, as that version has transactions only with ZooKeeper.
set -euo pipefail
SCRIPTS=${BASH_SOURCE[0]%/*}
[[ $SCRIPTS == /* ]] || SCRIPTS=$PWD/$SCRIPTS
JAVA=(java -XX:-UsePerfData -Dorg.slf4j.simpleLogger.defaultLogLevel=warn)

# PostgreSQL refuses to run as root.
AS_POSTGRES=()
if ((EUID == 0)); then
    AS_POSTGRES=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
fi

# Prints its version, if the user that it would run as can reach it.
probe_postgres() {
    "${AS_POSTGRES[@]}" "$1/postgres" --version
}

init_postgres() {
    mkdir "$FOLDER/data"
    ((EUID != 0)) || chown nobody: "$FOLDER/data"
    "${AS_POSTGRES[@]}" "$1/initdb" --pgdata "$FOLDER/data" --username postgres --auth trust \
        --encoding UTF8 --locale C --no-sync
    printf '%s\n' "${@:2}" | cat "$SCRIPTS/postgresql.conf" - >>"$FOLDER/data/postgresql.conf"
    cat "$SCRIPTS/pg_hba.conf" >"$FOLDER/data/pg_hba.conf"
}

run_postgres() {
    exec "${AS_POSTGRES[@]}" "$1/postgres" -D "$FOLDER/data" -p "$2"
}

init_mysql() {
    cp -R "$1" "$FOLDER/data"
}

run_mysql() {
    local defaults=(--defaults-file="$SCRIPTS/my.cnf")
    if [[ -e $1/mariadbd ]]; then
        defaults=(--defaults-file="$SCRIPTS/mariadb.cnf")
    elif [[ ${MYSQL_VERSION:-} != stock ]]; then
        defaults+=(--defaults-group-suffix=-gtids)
    fi
    exec "$1/mysqld" "${defaults[@]}" --user="$(id -un)" --datadir="$FOLDER/data" --tmpdir="$FOLDER" \
        --port="$2" "${@:3}"
}

# CONTROLLER_PORTS has one port for each node of the cluster, from node 1 on, with commas between.
init_kafka() {
    local node=$1 port=$2 controllers index voters='' settings=()
    IFS=, read -ra controllers <<<"$3"
    shift 3
    while (($# > 0)) && [[ $1 != -- ]]; do
        settings+=("$1")
        shift
    done
    if [[ ${KAFKA_VERSION:-} == 2.* ]]; then
        printf '%s\n' process.roles= "broker.id=$node" "log.dirs=$FOLDER/data" "listeners=PLAINTEXT://127.0.0.1:$port" \
            "zookeeper.connect=127.0.0.1:${controllers[0]}" zookeeper.session.timeout.ms=60000 "${settings[@]}" |
            cat "$SCRIPTS/kafka.properties" - | grep -v '^controller\.' >"$FOLDER/server.properties"
        return
    fi
    for index in "${!controllers[@]}"; do
        voters+=${voters:+,}$((index + 1))@127.0.0.1:${controllers[index]}
    done
    printf '%s\n' "node.id=$node" "log.dirs=$FOLDER/data" "controller.quorum.voters=$voters" \
        "listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:${controllers[node - 1]}" \
        "${settings[@]}" | cat "$SCRIPTS/kafka.properties" - >"$FOLDER/server.properties"
    # The nodes of a cluster have the same voters, and so the same id.
    "${JAVA[@]}" -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$KAFKA_CLASSPATH" kafka.tools.StorageTool format \
        --cluster-id "$(md5sum <<<"$voters" | cut -c1-21)A" --config "$FOLDER/server.properties" "${@:2}"
}

# When it is ready, its log says "Kafka Server started", or with ZooKeeper "[KafkaServer id=1] started".
run_kafka() {
    local zookeeper
    zookeeper=$(sed -n 's/^zookeeper.connect=.*://p' "$FOLDER/server.properties")
    [[ -z $zookeeper ]] || exec "${JAVA[@]}" -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaServer=info \
        -Dzookeeper.forceSync=no "$@" -cp "$KAFKA_CLASSPATH" "$SCRIPTS/KafkaWithZooKeeper.java" "$zookeeper" "$FOLDER/server.properties"
    exec "${JAVA[@]}" -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info "$@" \
        -cp "$KAFKA_CLASSPATH" kafka.Kafka "$FOLDER/server.properties"
}

if [[ $# -lt 2 || ! $1 =~ ^(probe-postgres|(init|run)-(postgres|mysql|kafka))$ || $2 != /* ]]; then
    echo "usage: launch.sh COMMAND FOLDER ..., with FOLDER from the root; its header lists the commands" >&2
    exit 2
fi
FOLDER=$2
# PostgreSQL's user may be unable to enter the caller's folder.
cd "$FOLDER"
"${1/-/_}" "${@:3}"
