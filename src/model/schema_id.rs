//! Where a record carries the id of its key's or its value's schema.

use std::ffi::CStr;

use super::Header;

/// Comes before an id in the payload. No JSON or text starts with it.
const MAGIC_BYTE: u8 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Key,
    Value,
}

/// Apicurio numbers each version of an artifact, and apart from that each distinct text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum IdKind {
    Global,
    Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum IdPlacement {
    /// After a zero byte, as in Confluent's wire format.
    FourBytes,
    EightBytes,
    /// The payload is the datum alone.
    Header(IdKind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SchemaId {
    pub number: u32,
    pub placement: IdPlacement,
}

/// A key or a value, with the schema id that its record's headers give it.
#[derive(Clone, Copy)]
pub(crate) struct Payload<'a> {
    pub bytes: Option<&'a [u8]>,
    pub header_id: Option<SchemaId>,
}

impl Side {
    fn id_header(self, kind: IdKind) -> &'static CStr {
        match (self, kind) {
            (Self::Key, IdKind::Global) => c"apicurio.key.globalId",
            (Self::Key, IdKind::Content) => c"apicurio.key.contentId",
            (Self::Value, IdKind::Global) => c"apicurio.value.globalId",
            (Self::Value, IdKind::Content) => c"apicurio.value.contentId",
        }
    }

    fn header_prefix(self) -> &'static str {
        match self {
            Self::Key => "apicurio.key.",
            Self::Value => "apicurio.value.",
        }
    }

    /// Whether the header says how to read this side's bytes.
    pub fn is_described_by(self, header: &Header) -> bool {
        header.name.starts_with(self.header_prefix())
    }
}

impl IdPlacement {
    pub fn is_in_payload(self) -> bool {
        !matches!(self, Self::Header(_))
    }
}

impl SchemaId {
    /// The id that `bytes` start with, and the rest. Registries count from 1, so four zeros are the
    /// upper half of a longer id.
    #[inline]
    pub fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (placement, number, rest) = match *bytes {
            [MAGIC_BYTE, 0, 0, 0, 0, a, b, c, d, ref rest @ ..] => {
                (IdPlacement::EightBytes, [a, b, c, d], rest)
            }
            [MAGIC_BYTE, a, b, c, d, ref rest @ ..] => (IdPlacement::FourBytes, [a, b, c, d], rest),
            _ => return None,
        };
        Some((Self { number: u32::from_be_bytes(number), placement }, rest))
    }

    /// `header` gives the last value under a name.
    pub fn in_headers<'a>(side: Side, header: impl Fn(&CStr) -> Option<&'a [u8]>) -> Option<Self> {
        [IdKind::Content, IdKind::Global].into_iter().find_map(|kind| {
            let number = u64::from_be_bytes(header(side.id_header(kind))?.try_into().ok()?);
            Some(Self { number: number.try_into().ok()?, placement: IdPlacement::Header(kind) })
        })
    }

    /// What comes before the datum.
    pub fn prefix(self) -> Vec<u8> {
        let long = u64::from(self.number).to_be_bytes();
        match self.placement {
            IdPlacement::FourBytes => [&[MAGIC_BYTE], &long[4..]].concat(),
            IdPlacement::EightBytes => [&[MAGIC_BYTE], &long[..]].concat(),
            IdPlacement::Header(_) => Vec::new(),
        }
    }

    pub fn headers(self, side: Side) -> Vec<Header> {
        let IdPlacement::Header(kind) = self.placement else { return Vec::new() };
        let header =
            |name: &str, value: &[u8]| Header { name: name.into(), value: Some(value.into()) };
        vec![
            header(&side.id_header(kind).to_string_lossy(), &u64::from(self.number).to_be_bytes()),
            header(&format!("{}encoding", side.header_prefix()), b"BINARY"),
        ]
    }
}

impl<'a> Payload<'a> {
    /// The schema's id, wherever it is, and the datum.
    #[inline]
    pub fn split(self) -> Option<(SchemaId, &'a [u8])> {
        let bytes = self.bytes?;
        self.header_id.map(|id| (id, bytes)).or_else(|| SchemaId::split(bytes))
    }

    pub fn without_id(self) -> Option<&'a [u8]> {
        self.split().map(|(_, datum)| datum).or(self.bytes)
    }
}

impl<'a> From<Option<&'a [u8]>> for Payload<'a> {
    fn from(bytes: Option<&'a [u8]>) -> Self {
        Self { bytes, header_id: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_read_from_where_it_was_put_even_if_the_datum_looks_like_one() {
        let in_headers = [IdKind::Global, IdKind::Content].map(IdPlacement::Header);
        for placement in
            [IdPlacement::FourBytes, IdPlacement::EightBytes].into_iter().chain(in_headers)
        {
            for (number, datum) in [(1, &[][..]), (256, &[0; 12]), (u32::MAX, &[0, 0, 0, 0, 7, 2])]
            {
                let id = SchemaId { number, placement };
                let (bytes, headers) = ([&id.prefix(), datum].concat(), id.headers(Side::Key));
                let header = |name: &CStr| {
                    headers
                        .iter()
                        .find(|it| it.name.as_bytes() == name.to_bytes())?
                        .value
                        .as_deref()
                };
                let header_id = SchemaId::in_headers(Side::Key, header);
                assert_eq!(Payload { bytes: Some(&bytes), header_id }.split(), Some((id, datum)));
                assert_eq!(SchemaId::in_headers(Side::Value, header), None);
            }
        }
    }
}
