//! The fuzz target for the decoder and the sequencer, with a catalog that has no table.
//!
//! The input is a byte for the kind of server, and then each event's kind and body. Whatever they
//! are, the engine must be sent whole transactions at rising positions.

use std::collections::BTreeSet;
use std::io::Write;
use std::rc::Rc;
use std::sync::{Arc, LazyLock, mpsc};

use flate2::write::ZlibEncoder;

use crate::config::ConnectorConfig;
use crate::model::fuzz::{Script, Target, check_refusal, words};
use crate::model::{Blocker, Fault, Position, StreamEvent, Table, TableName};
use crate::runtime::StopHandle;
use crate::source::driver::event_batcher::EventBatcher;
use crate::source::mysql::binlog::catalog::{self, Catalog};
use crate::source::mysql::binlog::decoder::Decoder;
use crate::source::mysql::binlog::definitions::Definitions;
use crate::source::mysql::binlog::events::{Event, kind};
use crate::source::mysql::binlog::sequencer::Sequencer;
use crate::source::mysql::binlog::tables::Tables;
use crate::source::mysql::catalog::cascades::Cascades;
use crate::source::mysql::catalog::server::NameCase;
use crate::source::mysql::ddl::definition::Definition;
use crate::source::mysql::ddl::statement::Statement;
use crate::source::mysql::gtid::{BinlogPosition, DomainGtids};
use crate::source::mysql::position::{
    Coordinates, FilePosition, Origin, Place, Replay, Retained, SharedTrail,
};
use crate::source::mysql::values::{self, RowDecoder, TableMap};
use crate::source::{SourceEvent, SpillArea};

const BY_GTIDS: u8 = 0;
const BY_OFFSETS: u8 = 1;
const MARIADB: u8 = 2;

pub(crate) const TARGET: Target = Target {
    name: "transactions",
    run,
    seeds,
    words: || {
        words(
            "BEGIN COMMIT ROLLBACK SAVEPOINT TO XA START END TRUNCATE DROP ALTER RENAME TABLE INSERT uuid inet4 text",
        )
    },
};

static CONFIG: LazyLock<Arc<ConnectorConfig>> = LazyLock::new(|| {
    let settings = "name=n connector.class=MySqlConnector database.hostname=h database.user=u database.server.id=1 topic.prefix=p";
    let settings = settings.split(' ').filter_map(|it| it.split_once('='));
    Arc::new(ConnectorConfig::from_settings(settings).unwrap())
});

struct Empty {
    is_mariadb: bool,
}

impl Catalog for Empty {
    fn is_mariadb(&self) -> bool {
        self.is_mariadb
    }

    fn charset_of(&self, _: u16) -> Option<String> {
        None
    }

    fn decode_text(&self, _: u16, bytes: &[u8]) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(bytes).into())
    }

    fn decoder(
        &self,
        map: &TableMap,
        definition: Option<&Definition>,
    ) -> Result<Option<RowDecoder>, Fault> {
        Ok(values::fuzz::decoder_under(map, definition)?)
    }

    fn denial(&self, _: &TableMap) -> Result<Option<(Blocker, Position)>, Fault> {
        Ok(None)
    }

    fn shape(&self, _: &TableName) -> Result<Option<Arc<Table>>, Fault> {
        Ok(None)
    }

    fn cascades(&self) -> Result<Cascades, Fault> {
        Ok(Cascades::default())
    }

    fn contents(&self, _: Position) -> Result<catalog::Contents, Fault> {
        Ok(Default::default())
    }

    fn definitions(&self, _: &str, _: Option<&str>) -> Result<catalog::Definitions, Fault> {
        Ok(Default::default())
    }

    fn head(&self) -> Result<Position, Fault> {
        Ok(Position::default())
    }

    fn learn_labels(
        &self,
        _: &TableName,
        _: &mut Definition,
        _: &BTreeSet<(usize, usize)>,
    ) -> Result<(), Fault> {
        Ok(())
    }

    fn look_ahead(
        &self,
        _: &Origin,
        _: &mut dyn FnMut(Statement, &Coordinates),
    ) -> Result<(), Fault> {
        Ok(())
    }
}

/// Takes the input if it gives the engine a change.
fn run(input: &[u8]) -> bool {
    let mut script = Script(input);
    let (server, first) = (script.byte() % 3, Coordinates::start_of("binlog.000001"));
    let place = match server {
        BY_GTIDS => Place::Gtids(BinlogPosition::default()),
        _ => Place::File(FilePosition::new(
            first.clone(),
            (server == MARIADB).then(DomainGtids::default),
        )),
    };
    let (mut frontier, trail) = (place.position(), SharedTrail::new(place.clone()));
    let catalog: (Rc<dyn Catalog>, _) =
        (Rc::new(Empty { is_mariadb: server == MARIADB }), NameCase::Lower);
    let mut definitions =
        Definitions::new(CONFIG.clone(), catalog.clone(), trail.clone(), Default::default());
    definitions.start(true).unwrap();
    let tables = Tables::new(CONFIG.clone(), catalog, definitions, false, Vec::new());
    let replay = Replay::plan(place, &Retained::From(first.clone())).1;
    let mut decoder = Decoder::new(tables, replay, trail.clone(), SpillArea::new(&CONFIG.spill));
    let (sender, sent) = mpsc::channel();
    let deliver = move |event| {
        if let SourceEvent::Stream(events, _) = event {
            sender.send(events).unwrap();
        }
    };
    let mut sequencer = Sequencer::new(
        trail.clone(),
        EventBatcher::new(Arc::new(deliver), StopHandle::default(), Default::default()),
    );
    decoder.cursor.0 = first;
    let read = script.parts().filter_map(<[u8]>::split_first).try_for_each(|(&kind, body)| {
        let offset = decoder.cursor.0.offset as u32;
        decoder.accept(&Event {
            kind,
            server_id: 1,
            offset,
            end: offset.wrapping_add(30),
            body,
            ..Event::default()
        })?;
        sequencer.follow(&mut decoder)
    });
    let is_whole = read.map_err(check_refusal).is_ok();
    sequencer.batcher.flush().unwrap();

    let (mut is_open, mut has_change) = (false, false);
    for event in sent.try_iter().flatten() {
        let (was_open, reached) = match event {
            StreamEvent::Begin(transaction) => (false, transaction.commit),
            StreamEvent::Commit { end } => (true, end),
            StreamEvent::Keepalive(position) => (false, position),
            _ => (true, frontier),
        };
        assert!(
            is_open == was_open
                && reached >= frontier
                && trail.lock().at(reached).position() == reached
        );
        is_open = !matches!(event, StreamEvent::Commit { .. } | StreamEvent::Keepalive(_));
        (frontier, has_change) = (reached, has_change || matches!(event, StreamEvent::Change(_)));
    }
    assert!(!is_open || !is_whole);
    is_whole && has_change
}

fn seeds() -> Vec<Vec<u8>> {
    let deflated = |bytes: &[u8]| {
        let mut encoder = ZlibEncoder::new(vec![0x81, bytes.len() as u8], Default::default());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    let statement = |kind: u8, text: &[u8]| {
        [&[kind, 7, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, b's', 0], text].concat()
    };
    let query = |text: &str| statement(kind::QUERY, text.as_bytes());
    let create = "CREATE TABLE t (id int PRIMARY KEY, u uuid, e enum('a'), c varchar(2) COMPRESSED) CHARSET latin1";
    let map =
        b"\x13\x01\0\0\0\0\0\0\0\x01s\0\x01t\0\x04\x03\xfe\xfe\x8d\x06\xfe\x10\xf7\x01\x09\0\x0e"
            .to_vec();
    let packed = deflated(b"ab");
    let row = [&[0, 5, 0, 0, 0, 1, 0xAB, 1, packed.len() as u8], &packed[..]].concat();
    let rows = |kind: u8, row: &[u8]| [&[kind, 1, 0, 0, 0, 0, 0, 0, 0, 4, 15], row].concat();
    let seed = |server: u8| {
        let start = |number: u8, is_alone: bool| match server {
            MARIADB => vec![
                [&[kind::MARIADB_GTID, number][..], &[0; 11], &[is_alone.into()], &[0; 6]].concat(),
            ],
            _ => {
                let kind = if server == BY_OFFSETS { kind::ANONYMOUS } else { kind::GTID };
                let gtid = [&[kind, 0][..], &[0xAA; 16], &[number], &[0; 24], &[1; 7]].concat();
                [gtid].into_iter().chain((!is_alone).then(|| query("BEGIN"))).collect()
            }
        };
        let events = [
            start(1, true),
            vec![statement(kind::COMPRESSED_QUERY, &deflated(create.as_bytes()))],
            start(2, false),
            vec![
                map.clone(),
                rows(23, &row),
                query("SAVEPOINT a"),
                rows(25, &row),
                query("ROLLBACK TO a"),
                vec![kind::COMMIT],
            ],
            vec![b"\x04\x04\0\0\0\0\0\0\0binlog.000002".to_vec()],
            start(3, false),
            vec![
                map.clone(),
                rows(166, &deflated(&row)),
                query("XA END 'a'"),
                vec![kind::XA_PREPARE, 0],
            ],
            start(4, true),
            vec![query("XA COMMIT 'a'")],
            start(5, true),
            vec![query("TRUNCATE t")],
        ];
        Script::write(&[server], &events.concat())
    };
    [BY_GTIDS, BY_OFFSETS, MARIADB].map(seed).into()
}
