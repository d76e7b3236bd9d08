# shellcheck shell=bash
# Finds the programs that development needs, or installs them into $CACHE.
# A need_* function sets the variable that it names, or ends the script saying what to install.

# install_once DIR COMMAND...: runs COMMAND to fill DIR, unless an earlier run finished.
# The lock lets several checkouts share one cache.
install_once() {
    local dir=$1
    shift
    [[ -e $dir/.complete ]] && return
    mkdir -p "$CACHE"
    (
        lock "$dir.lock"
        [[ -e $dir/.complete ]] && exit
        say "installing ${dir##*/} into $CACHE"
        rm -rf "$dir"
        if ! "$@" >"$dir.log" 2>&1; then
            tail -n 20 "$dir.log" >&2
            say "could not install ${dir##*/}; the full log is $dir.log"
            exit 1
        fi
        touch "$dir/.complete"
    )
}

# conda_install NAME SPEC...: makes $CACHE/NAME from conda-forge.
conda_install() {
    local dir=$CACHE/$1 client
    shift
    [[ -e $dir/.complete ]] && return
    client=$(command -v micromamba || command -v mamba || command -v conda) || return
    # Copies, because links into root's home would be out of the database user's reach.
    install_once "$dir" env MAMBA_ALWAYS_COPY=true CONDA_ALWAYS_COPY=true \
        "$client" create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@"
}

# debian_install PACKAGE...: works as root, or where sudo needs no password.
debian_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    have apt-get || return
    if ((EUID != 0)); then
        sudo -n true 2>/dev/null || return
        apt=(sudo -n "${apt[@]}")
    fi
    say "installing the Debian packages: $*"
    "${apt[@]}" update >&2 && "${apt[@]}" install -y --no-install-recommends "$@" >&2
}

# A short digest of a file, so that editing a recipe installs afresh.
recipe_id() {
    cksum <"$1" | cut -d' ' -f1
}

has_header() {
    local flags
    read -ra flags <<<"$(pkg-config --cflags openssl zlib 2>/dev/null)"
    echo "#include <$1>" | cc "${flags[@]}" -E - >/dev/null 2>&1
}

has_c_toolchain() {
    have cc && have c++ && have make && have pkg-config && has_header openssl/ssl.h && has_header zlib.h
}

need_cargo() {
    local packages=(build-essential pkg-config libssl-dev zlib1g-dev)
    has_c_toolchain || debian_install "${packages[@]}" ||
        die "install C and C++ compilers, make, pkg-config and the OpenSSL and zlib headers (Debian: ${packages[*]})"
    have cargo && return
    if [[ -x $HOME/.cargo/bin/cargo ]]; then
        PATH=$HOME/.cargo/bin:$PATH
    elif conda_install rust rust; then
        PATH=$PATH:$CACHE/rust/bin
    else
        die "install Rust $(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml) or later, for example with rustup"
    fi
}

need_rust_linters() {
    cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 && return
    rustup component add rustfmt clippy || die "install rustfmt and clippy"
}

has_java() {
    local major
    major=$(java -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p')
    ((${major:-0} >= 17))
}

need_java() {
    has_java && return
    if conda_install java openjdk=17; then
        export JAVA_HOME=$CACHE/java/lib/jvm
        PATH=$JAVA_HOME/bin:$PATH
    else
        { debian_install default-jdk-headless && has_java; } ||
            die "install Java 17 or later (Debian: default-jdk-headless)"
    fi
}

need_maven() {
    have mvn && return
    if conda_install maven maven openjdk=17; then
        PATH=$PATH:$CACHE/maven/bin
    else
        debian_install maven || die "install Maven (Debian: maven)"
    fi
}

# maven_build DIR POM GOAL [OPTION...]
maven_build() {
    mkdir -p "$1" && cp "$2" "$1/pom.xml" &&
        MAVEN_OPTS="${MAVEN_OPTS:-} -XX:TieredStopAtLevel=1" mvn --batch-mode --quiet --file "$1/pom.xml" "${@:3}"
}

# maven_install DIR POM GOAL [OPTION...]
maven_install() {
    need_java
    [[ -e $1/.complete ]] && return
    need_maven
    install_once "$1" maven_build "$@" || exit
}

# Sets KAFKA_CLASSPATH.
need_kafka() {
    local dir release='' options=()
    case ${KAFKA_VERSION:-$KAFKA_DEFAULT} in
        "$KAFKA_DEFAULT") ;;
        3.9) release=3.9.1 ;;
        2.8) release=2.8.2 ;;
        *) die "KAFKA_VERSION must be 2.8, 3.9 or $KAFKA_DEFAULT" ;;
    esac
    # The older ones bring a second logger, which would take the log from slf4j-simple.
    [[ -z $release ]] || options=("-Dkafka.version=$release" '-DexcludeArtifactIds=slf4j-log4j12,slf4j-reload4j')
    dir=$CACHE/kafka-${release:+$release-}$(recipe_id scripts/kafka-pom.xml)
    maven_install "$dir" scripts/kafka-pom.xml dependency:copy-dependencies "${options[@]}"
    export KAFKA_CLASSPATH="$dir/target/dependency/*"
}

# Sets REGISTRY_JAR.
need_registry() {
    local dir
    dir=$CACHE/registry-$(recipe_id scripts/registry-pom.xml)
    maven_install "$dir" scripts/registry-pom.xml package
    export REGISTRY_JAR=$dir/target/registry-1-runner.jar
}

# Sets CONNECT_CLASSPATH: Kafka Connect, Debezium and Java's Avro.
need_connect() {
    local dir
    dir=$CACHE/connect-$(recipe_id scripts/connect-pom.xml)
    maven_install "$dir" scripts/connect-pom.xml dependency:copy-dependencies
    export CONNECT_CLASSPATH="$dir/target/dependency/*"
}

# Sets SCRIPTING_CLASSPATH: Debezium's scripted transforms, and their languages.
need_scripting() {
    local dir
    dir=$CACHE/scripting-$(recipe_id scripts/scripting-pom.xml)
    maven_install "$dir" scripts/scripting-pom.xml dependency:copy
    export SCRIPTING_CLASSPATH="$dir/target/dependency/*"
}

# Sets SINK_CLASSPATH: Kafka Connect and Debezium's JDBC sink.
need_sink() {
    local dir
    dir=$CACHE/sink-$(recipe_id scripts/sink-pom.xml)
    maven_install "$dir" scripts/sink-pom.xml dependency:copy-dependencies
    export SINK_CLASSPATH="$dir/target/dependency/*"
}

# installed_postgres OLDEST NEWEST: prints the folder of a usable server in that range of versions.
installed_postgres() {
    local dir major candidates=()
    have postgres && candidates+=("$(dirname "$(realpath "$(command -v postgres)")")")
    have pg_config && candidates+=("$(pg_config --bindir 2>/dev/null)")
    for dir in "${candidates[@]}" /usr/lib/postgresql/*/bin; do
        major=$("$LAUNCHER" probe-postgres / "$dir" 2>/dev/null | sed -n 's/^[^0-9]*\([0-9]*\).*/\1/p')
        if [[ -x $dir/initdb ]] && ((${major:-0} >= $1 && ${major:-0} <= $2)); then
            echo "$dir"
            return
        fi
    done
    return 1
}

# postgres_bin [MAJOR]: prints the folder that holds that server, or else any supported one.
postgres_bin() {
    local oldest=${1:-$POSTGRES_OLDEST} newest=${1:-$POSTGRES_NEWEST} package=postgresql${1:+-$1}
    installed_postgres "$oldest" "$newest" && return
    if conda_install "postgres-$newest" "postgresql=$newest"; then
        echo "$CACHE/postgres-$newest/bin"
    else
        { debian_install "$package" && installed_postgres "$oldest" "$newest"; } ||
            die "install the PostgreSQL ${1:-$oldest to $newest} server (Debian: $package), or put micromamba on PATH"
    fi
}

# Prints the folder of a server that has PostGIS and pgvector.
extended_postgres_bin() {
    conda_install postgres-extended postgresql postgis pgvector ||
        die "put micromamba on PATH, for a PostgreSQL with PostGIS and pgvector"
    echo "$CACHE/postgres-extended/bin"
}

# is_mysql PROGRAM VERSION: MariaDB installs a mysqld too.
is_mysql() {
    local banner
    banner=$("$1" --version 2>/dev/null) && [[ $banner == *" Ver $2."* && $banner != *MariaDB* ]]
}

# link_mariadb DIR: its server and client lie apart, and may not have the names of MySQL's.
link_mariadb() {
    local server client
    server=$(PATH=$PATH:/usr/sbin command -v mariadbd) && client=$(command -v mariadb) && mkdir "$1" &&
        ln -s "$server" "$1/mariadbd" && ln -s "$server" "$1/mysqld" && ln -s "$client" "$1/mysql"
}

# Prints a folder that holds MariaDB. These packages start no service.
mariadb_bin() {
    { have mariadb-install-db && have mariadb; } || debian_install mariadb-server-core mariadb-client-core ||
        die "install MariaDB 10.6 or later (Debian: mariadb-server-core mariadb-client-core)"
    install_once "$CACHE/mariadb" link_mariadb "$CACHE/mariadb" || exit
    echo "$CACHE/mariadb"
}

# Prints the folder that holds the server of $MYSQL_VERSION. Debian has no MySQL.
mysql_bin() {
    local version=${MYSQL_VERSION:-$MYSQL_DEFAULT}
    [[ $version != stock ]] || version=$MYSQL_DEFAULT
    [[ $version =~ ^(8\.0|8\.4|9|mariadb)$ ]] || die "MYSQL_VERSION must be 8.0, 8.4, 9, stock or mariadb"
    if [[ $version == mariadb ]]; then
        mariadb_bin
    elif is_mysql mysqld "$version"; then
        dirname "$(realpath "$(command -v mysqld)")"
    elif conda_install "mysql-$version" "mysql-server=$version" "mysql-client=$version"; then
        echo "$CACHE/mysql-$version/bin"
    else
        die "install the MySQL $version server, or put micromamba on PATH"
    fi
}

# make_mysql_template BIN DIR: without auto.cnf, each copy gives itself a UUID of its own.
make_mysql_template() {
    local initialize=("$1/mysqld" --defaults-file="$PWD/scripts/my.cnf" --initialize-insecure)
    if [[ -e $1/mariadbd ]]; then
        initialize=(mariadb-install-db --defaults-file="$PWD/scripts/mariadb.cnf" --skip-test-db
            --auth-root-authentication-method=normal)
    fi
    mkdir "$2" && "${initialize[@]}" --user="$(id -un)" --datadir="$2/data" &&
        rm -f "$2"/data/{auto.cnf,binlog.*}
}

# mysql_template BIN: prints a data folder to copy, which is far quicker than making one.
mysql_template() {
    local dir
    dir=$CACHE/mysql-template-$("$1/mysqld" --version | cat - scripts/{my,mariadb}.cnf | cksum | cut -d' ' -f1)
    install_once "$dir" make_mysql_template "$1" "$dir" || exit
    echo "$dir/data"
}

has_python() {
    python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null
}

make_venv() {
    python3 -m venv "$1" && "$1/bin/python" -m pip install --quiet --requirement "$2"
}

# venv_bin REQUIREMENTS: prints the folder of programs of an environment with those packages.
venv_bin() {
    local dir
    dir=$CACHE/venv-$(recipe_id "$1")
    if [[ ! -e $dir/.complete ]] && ! has_python; then
        if conda_install python python=3.12 pip; then
            PATH=$CACHE/python/bin:$PATH
        else
            { debian_install python3-venv && has_python; } ||
                die "install Python 3.10 or later with venv (Debian: python3-venv)"
        fi
    fi
    install_once "$dir" make_venv "$dir" "$1" || exit
    echo "$dir/bin"
}

need_locales() {
    [[ -e /usr/share/i18n/locales/de_DE ]] || debian_install locales ||
        die "install the sources of the C library's locales (Debian: locales)"
}

# Sets TEST_CHROMIUM.
need_chromium() {
    TEST_CHROMIUM=$(command -v "${TEST_CHROMIUM:-chromium}" || command -v chromium-browser || command -v google-chrome) ||
        TEST_CHROMIUM=$(debian_install chromium && command -v chromium) ||
        die "install Chromium (Debian: chromium), or set TEST_CHROMIUM"
    export TEST_CHROMIUM
}

# Sets TEST_FIREFOX.
need_firefox() {
    TEST_FIREFOX=$(command -v "${TEST_FIREFOX:-firefox-esr}" || command -v firefox) ||
        TEST_FIREFOX=$(debian_install firefox-esr && command -v firefox-esr) ||
        die "install Firefox (Debian: firefox-esr), or set TEST_FIREFOX"
    export TEST_FIREFOX
}

need_shellcheck() {
    have shellcheck && return
    if conda_install shellcheck shellcheck; then
        PATH=$PATH:$CACHE/shellcheck/bin
    else
        debian_install shellcheck || die "install ShellCheck (Debian: shellcheck)"
    fi
}

# Sets TEST_GALERA.
need_galera() {
    export TEST_GALERA=${TEST_GALERA:-/usr/lib/galera/libgalera_smm.so}
    [[ -e $TEST_GALERA ]] || debian_install galera-4 || die "install Galera's library (Debian: galera-4), or set TEST_GALERA"
}

need_openssl() {
    have openssl || debian_install openssl || die "install OpenSSL 3's program (Debian: openssl)"
}

# need_conda_program NAME: puts conda-forge's package of that name on PATH, unless the program is there.
need_conda_program() {
    have "$1" && return
    conda_install "$1" "$1" || die "install $1, or put micromamba on PATH"
    PATH=$PATH:$CACHE/$1/bin
}
