use std::net::TcpListener;

use rdkafka::bindings;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::producer::Producer as _;
use rdkafka::types::RDKafkaApiKey as Api;
use rdkafka::types::RDKafkaRespErr::{self, *};

use super::*;
use crate::kafka::client::Producer;
use crate::kafka::ffi::Topic;

/// A mock cluster lives inside a client.
struct MockHost(BaseProducer);

impl MockHost {
    fn new() -> Self {
        let host = Self(ClientConfig::new().set("test.mock.num.brokers", "1").create().unwrap());
        // SAFETY: the client, which owns the cluster, is live.
        unsafe {
            let cluster = bindings::rd_kafka_handle_mock_cluster(host.0.client().native_ptr());
            // The mock calls broker 0 its controller, but numbers its brokers from 1.
            bindings::rd_kafka_mock_broker_add(cluster, 0);
        }
        host.cluster().create_topic("t", 1, 1).unwrap();
        host
    }

    fn cluster(&self) -> MockCluster<'_, DefaultProducerContext> {
        self.0.client().mock_cluster().unwrap()
    }
}

fn fence(endpoint: Endpoint) -> Result<(Topic, Producer), Fault> {
    let mut producer = Producer::fence(&Arc::new(endpoint), "id", "t")?;
    Ok((producer.open("t", Halt::internal("deleted"))?, producer))
}

fn deliver(producer: &mut Producer, topic: &Topic) -> Result<(), Fault> {
    producer.produce(topic, None, Some(b"v"), &[], Stamp::default())?;
    producer.commit()
}

fn deliver_despite(api: Api, errors: &[RDKafkaRespErr]) -> (Result<(), Fault>, Result<(), Fault>) {
    let host = MockHost::new();
    let mock = host.cluster();
    let (topic, mut producer) = fence(short_timeout_endpoint(&mock.bootstrap_servers())).unwrap();
    mock.request_errors(api, errors);
    let first = deliver(&mut producer, &topic);
    mock.clear_request_errors(api);
    producer.abort();
    (first, deliver(&mut producer, &topic))
}

#[test]
fn a_producer_is_never_used_after_a_commit_that_timed_out_or_was_sent_twice() {
    for errors in
        [&[RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT; 5000][..], &[RD_KAFKA_RESP_ERR__TRANSPORT]]
    {
        let outcomes = deliver_despite(Api::EndTxn, errors);
        let lost = matches!(outcomes, (Err(Fault::ProducerLost(_)), Err(Fault::ProducerLost(_))));
        assert!(lost, "{outcomes:?}");
    }
}

#[test]
fn a_change_of_leader_or_coordinator_is_ridden_out() {
    for (api, error) in [
        (Api::Produce, RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION),
        (Api::EndTxn, RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS),
    ] {
        let outcomes = deliver_despite(api, &[error]);
        assert!(matches!(outcomes, (Ok(()), Ok(()))), "{outcomes:?}");
    }
}

#[test]
fn a_missing_acl_halts() {
    let denied = [RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED];
    for api in [Api::Produce, Api::AddPartitionsToTxn] {
        assert_eq!(halt(deliver_despite(api, &denied).0).code(), HaltCode::PermissionDenied);
    }
}

#[test]
fn a_broker_that_goes_away_is_named_and_never_passes_for_empty_state() {
    let host = MockHost::new();
    let mock = host.cluster();
    let address = mock.bootstrap_servers();
    let cluster = Cluster::connect_to(short_timeout_endpoint(&address), &connector(&[])).unwrap();
    let (topic, mut producer) = fence(short_timeout_endpoint(&address)).unwrap();
    mock.broker_down(-1).unwrap();
    for outcome in [deliver(&mut producer, &topic), cluster.read_state().map(drop)] {
        assert!(
            matches!(&outcome, Err(Fault::Unreachable(why)) if why.contains(&address)),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_state_topic_that_may_not_be_read_halts() {
    let (host, connector) = (MockHost::new(), connector(&[]));
    let mock = host.cluster();
    let cluster =
        Cluster::connect_to(short_timeout_endpoint(&mock.bootstrap_servers()), &connector);
    let denied = RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    mock.topic_error(&connector.state_topic, denied).unwrap();
    assert_eq!(halt(cluster.unwrap().read_state()).code(), HaltCode::PermissionDenied);
}

#[test]
fn a_stop_lets_a_healthy_commit_through_and_ends_a_stalled_wait() {
    let fixture = Fixture::new();
    let mut sink = fixture.sink();
    let stop = &fixture.cluster.admin.endpoint.stop;
    stop.stop();
    sink.send(&records(&fixture.topic("t"), &["last"], b"v")).unwrap();
    sink.commit().unwrap();

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let kafka = KafkaConfig::new(silent.local_addr().unwrap().to_string());
    assert!(matches!(Cluster::connect(&kafka, &fixture.connector, stop), Err(Fault::Stopped)));
}

#[test]
fn the_default_transaction_timeout_yields_to_the_brokers_but_a_chosen_one_does_not() {
    let host = MockHost::new();
    let mock = host.cluster();
    mock.request_errors(Api::InitProducerId, &[RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT]);
    let (topic, mut producer) = fence(short_timeout_endpoint(&mock.bootstrap_servers())).unwrap();
    deliver(&mut producer, &topic).unwrap();

    let fixture = Fixture::with(&[("producer.override.transaction.timeout.ms", "2000000000")]);
    let halt = halt(fixture.cluster.fence());
    assert!(halt.remedy().contains("transaction.max.timeout.ms"), "{halt}");
}
