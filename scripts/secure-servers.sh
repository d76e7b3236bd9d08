# shellcheck shell=bash
# The servers of ./dev security: a broker, a registry and a Kafka Connect that speak TLS.
# Each also has a plain port, which the tests themselves use.

SECURE_SERVERS=(secure_kafka secure_registry secure_connect)
SECURE_LISTENERS=(TLS MUTUAL SASL PASSWORDS)
# The broker starts first, so its folder holds the certificates of all three.
CERTIFICATES=$STACK/secure_kafka/certificates
STORE_PASSWORD=throwaway

# extra_port SERVER NAME: prints a further port of that server, the same one each time.
extra_port() {
    local file=$STACK/$1/port-$2 port
    if [[ ! -e $file ]]; then
        while port=$(free_port) && grep -qx "$port" "$STACK"/*/port*; do :; done
        echo "$port" >"$file"
    fi
    cat "$file"
}

# An authority, a certificate for 127.0.0.1, and the authority's key as a JWKS for OAuth's tokens.
make_certificates() (
    mkdir "$CERTIFICATES" && cd "$CERTIFICATES" || exit
    local new=(openssl req -x509 -newkey rsa:2048 -noenc -days 30) modulus
    "${new[@]}" -subj /CN=authority -keyout authority.key -out authority.crt &&
        "${new[@]}" -subj /CN=server -keyout server.key -out server.crt -CA authority.crt -CAkey authority.key \
            -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1 &&
        openssl pkcs12 -export -in server.crt -inkey server.key -passout "pass:$STORE_PASSWORD" -out server.p12 &&
        keytool -importcert -noprompt -file authority.crt -keystore trust.p12 -storepass "$STORE_PASSWORD" || exit
    modulus=$(openssl rsa -in authority.key -noout -modulus | cut -d= -f2 | basenc -d --base16 | basenc -w0 --base64url)
    echo "{\"keys\": [{\"kty\": \"RSA\", \"kid\": \"test\", \"e\": \"AQAB\", \"n\": \"${modulus//=/}\"}]}" >keys.json
)

# store_properties PREFIX
store_properties() {
    sed "s/^/$1/" <<PROPERTIES
ssl.keystore.location=$CERTIFICATES/server.p12
ssl.keystore.password=$STORE_PASSWORD
ssl.key.password=$STORE_PASSWORD
ssl.truststore.location=$CERTIFICATES/trust.p12
ssl.truststore.password=$STORE_PASSWORD
PROPERTIES
}

start_secure_kafka() {
    local dir=$STACK/secure_kafka keys=file://$CERTIFICATES/keys.json name listeners=''
    local user='[name=ferry,password=password-canary7f3a]'
    local KAFKA_JAVA_OPTIONS=(-Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=$keys")
    need_openssl
    make_certificates >"$dir/log" 2>&1 || server_failed secure_kafka
    for name in CONTROLLER "${SECURE_LISTENERS[@]}"; do
        listeners+=,$name://127.0.0.1:$(extra_port secure_kafka "$name")
    done
    launch_kafka secure_kafka 1 "$(extra_port secure_kafka CONTROLLER)" "$(<scripts/kafka-secure.properties)" \
        "listeners=PLAINTEXT://127.0.0.1:$(port_of secure_kafka)$listeners" \
        "sasl.oauthbearer.jwks.endpoint.url=$keys" "$(store_properties '')" \
        -- --add-scram "SCRAM-SHA-256=$user" --add-scram "SCRAM-SHA-512=$user"
}

secure_kafka_is_ready() {
    grep -q 'Kafka Server started' "$STACK/secure_kafka/log"
}

start_secure_registry() {
    local store=-Dquarkus.http.ssl.certificate
    launch_registry secure_registry -Dquarkus.http.ssl-port="$(extra_port secure_registry HTTPS)" \
        "$store.key-store-file=$CERTIFICATES/server.p12" "$store.key-store-password=$STORE_PASSWORD" \
        "$store.trust-store-file=$CERTIFICATES/trust.p12" "$store.trust-store-password=$STORE_PASSWORD"
}

secure_registry_is_ready() {
    registry_answers secure_registry
}

start_secure_connect() {
    local dir=$STACK/secure_connect
    need_connect
    cat scripts/connect.properties - >"$dir/worker.properties" <<PROPERTIES
bootstrap.servers=127.0.0.1:$(port_of secure_kafka)
listeners=http://127.0.0.1:$(port_of secure_connect),https://127.0.0.1:$(extra_port secure_connect HTTPS)
offset.storage.file.filename=$dir/offsets
listeners.https.ssl.client.auth=required
$(store_properties listeners.https.)
PROPERTIES
    launch_connect secure_connect ConnectStandalone
}

secure_connect_is_ready() {
    grep -q 'Kafka Connect started' "$STACK/secure_connect/log"
}

export_secure_servers() {
    local name api=apis/ccompat/v6
    for name in "${SECURE_LISTENERS[@]}"; do
        export "TEST_KAFKA_$name=127.0.0.1:$(extra_port secure_kafka "$name")"
    done
    TEST_KAFKA=127.0.0.1:$(port_of secure_kafka)
    TEST_REGISTRY=http://127.0.0.1:$(port_of secure_registry)/$api
    TEST_REGISTRY_HTTPS=https://127.0.0.1:$(extra_port secure_registry HTTPS)/$api
    TEST_CONNECT=http://127.0.0.1:$(port_of secure_connect)
    TEST_CONNECT_HTTPS=https://127.0.0.1:$(extra_port secure_connect HTTPS)
    export TEST_KAFKA TEST_REGISTRY TEST_REGISTRY_HTTPS TEST_CONNECT TEST_CONNECT_HTTPS TEST_AUTHORITY=$CERTIFICATES
}
