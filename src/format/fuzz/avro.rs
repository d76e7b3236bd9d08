//! Reads Avro by its schema, and panics at whatever is not as the specification has it.

use crate::format::codec::{Collection, Json, Nullability, Writer};
use crate::transform::{Kind, Schema};

/// `avro` is a value that is not null, without its union's branch.
pub(super) fn to_json(schema: &Schema, mut avro: &[u8]) -> Vec<u8> {
    let mut json = Vec::new();
    present(schema, &mut avro, &mut json);
    assert!(avro.is_empty(), "bytes are left over");
    json
}

fn value(schema: &Schema, avro: &mut &[u8], json: &mut Vec<u8>) {
    match schema.optional.then(|| long(avro)) {
        None | Some(1) => present(schema, avro, json),
        Some(0) => Json::null(json, Nullability::Optional),
        Some(branch) => panic!("a union has no branch {branch}"),
    }
}

fn present(schema: &Schema, avro: &mut &[u8], json: &mut Vec<u8>) {
    match &schema.kind {
        Kind::Boolean => Json::boolean(json, [false, true][usize::from(take(avro, 1)[0])]),
        Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64 => Json::integer(json, long(avro)),
        Kind::Float32 => Json::float(json, f32::from_le_bytes(take(avro, 4).try_into().unwrap())),
        Kind::Float64 => Json::double(json, f64::from_le_bytes(take(avro, 8).try_into().unwrap())),
        Kind::String => Json::string(json, str::from_utf8(sized(avro)).unwrap().as_bytes()),
        Kind::Bytes => Json::bytes(json, sized(avro)),
        Kind::Array(item) => items(Collection::Array, None, item, avro, json),
        Kind::Map(key, item) if key.is_plain_key() => {
            items(Collection::Map, Some(key), item, avro, json)
        }
        Kind::Map(key, item) => items(Collection::Pairs, Some(key), item, avro, json),
        Kind::Struct(fields) => {
            Json::open_struct(json);
            for (name, field) in fields {
                Json::field(json, name, Nullability::Required, |json| value(field, avro, json));
            }
            Json::close_struct(json);
        }
    }
}

fn items(
    kind: Collection,
    key: Option<&Schema>,
    item: &Schema,
    avro: &mut &[u8],
    json: &mut Vec<u8>,
) {
    let count = long(avro);
    let Ok(()) = Json::collection(json, kind, 0..count, |json, _| {
        if let Some(key) = key {
            value(key, avro, json);
            Json::close_key(json, kind);
        }
        value(item, avro, json);
        Ok::<_, std::convert::Infallible>(())
    });
    assert!(count == 0 || long(avro) == 0, "there is more than one block");
}

fn long(avro: &mut &[u8]) -> i64 {
    let bytes = take(avro, avro.iter().position(|byte| *byte < 0x80).unwrap() + 1);
    let zigzag = bytes.iter().rfold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7F));
    (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed()
}

fn sized<'a>(avro: &mut &'a [u8]) -> &'a [u8] {
    let length = long(avro).try_into().unwrap();
    take(avro, length)
}

fn take<'a>(avro: &mut &'a [u8], count: usize) -> &'a [u8] {
    avro.split_off(..count).unwrap()
}
