# shellcheck shell=bash
# ./dev kubernetes, and the checks of the chart and the alerts that ./dev lint shares with it.

need_helm() {
    have helm && return
    conda_install kubernetes-helm kubernetes-helm || die "install Helm, or put micromamba on PATH"
    PATH=$PATH:$CACHE/kubernetes-helm/bin
}

# unpack_promtool DIR: conda-forge lacks it, and to install Debian 12's would start a Prometheus.
unpack_promtool() (
    local apt=(apt-get -o "Dir::State::Lists=$1/apt" -o "Dir::Cache=$1/apt")
    mkdir -p "$1/apt/partial" && cd "$1" && "${apt[@]}" update &&
        { "${apt[@]}" download promtool || "${apt[@]}" download prometheus; } &&
        dpkg --extract ./*.deb . && rm -r ./*.deb apt
)

need_promtool() {
    have promtool && return
    { have apt-get && install_once "$CACHE/promtool" unpack_promtool "$CACHE/promtool"; } ||
        die "install promtool, which comes with Prometheus"
    PATH=$PATH:$CACHE/promtool/usr/bin
}

need_sandbox() {
    { have bwrap && have socat; } || debian_install bubblewrap socat ||
        die "install Bubblewrap and socat (Debian: bubblewrap socat)"
}

lint_deployment() {
    helm lint --strict --quiet deploy --set image.repository=rowferry,kafka.bootstrapServers=kafka:9092
    promtool test rules tests/kubernetes/alerts.yml
    # Prints the alerts that no test expects to fire.
    if sed -n 's/.*- alert: \(.*\)/alertname="\1"/p' deploy/monitoring/alerts.yml |
        grep -vFf <(grep -o 'alertname="[A-Za-z]*"' tests/kubernetes/alerts.yml); then
        die "add those alerts to tests/kubernetes/alerts.yml"
    fi
}

start_etcd() {
    local client peer
    need_conda_program etcd
    client=http://127.0.0.1:$(port_of etcd)
    peer=http://127.0.0.1:$(free_port)
    launch etcd etcd --data-dir "$STACK/etcd/data" --listen-client-urls "$client" --advertise-client-urls "$client" \
        --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
}

etcd_is_ready() {
    is_listening "$(port_of etcd)"
}

# One key serves for TLS and for signing the tokens of service accounts.
start_apiserver() {
    local dir=$STACK/apiserver
    conda_install kubernetes-server kubernetes-server || die "put micromamba on PATH, for Kubernetes' API server"
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kubernetes -addext subjectAltName=IP:127.0.0.1 \
        -keyout "$dir/tls.key" -out "$dir/tls.crt" 2>"$dir/log"
    (umask 077 && echo "$(openssl rand -hex 16),admin,admin,system:masters" >"$dir/tokens.csv")
    launch apiserver "$CACHE/kubernetes-server/bin/kube-apiserver" \
        --etcd-servers "http://127.0.0.1:$(port_of etcd)" --bind-address 127.0.0.1 --secure-port "$(port_of apiserver)" \
        --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 \
        --tls-cert-file "$dir/tls.crt" --tls-private-key-file "$dir/tls.key" \
        --authorization-mode RBAC --token-auth-file "$dir/tokens.csv" --service-account-issuer https://kubernetes.default.svc \
        --service-account-key-file "$dir/tls.key" --service-account-signing-key-file "$dir/tls.key"
}

apiserver_is_ready() {
    is_listening "$(port_of apiserver)"
}

run_kubernetes() {
    need_helm
    need_promtool
    lint_deployment
    need_sandbox
    need_openssl
    export_binary dev debug
    SERVERS+=(etcd apiserver)
    run_script kubernetes tests.kubernetes --apiserver "$STACK/apiserver"
}
