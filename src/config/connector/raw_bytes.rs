//! The converters that write bytes as they are, which suits an outbox's payload.

use super::choices::ConverterClass;
use super::{declared, unsupported};
use crate::config::schema::{Choice, Reader};

/// Whether a key or value that is bytes goes without an encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RawBytes {
    Never,
    /// Anything else halts.
    Only,
    /// Anything else goes to the side's converter, which is the delegate.
    OrDelegate,
}

impl RawBytes {
    /// Also gives the converter that `read_converter` finds, in the delegate's settings if there is one.
    pub fn read<T>(reader: &mut Reader, read_converter: impl Fn(&mut Reader) -> T) -> (T, Self) {
        let (name, prefix) = (reader.name(declared::CONVERTER), reader.name(declared::DELEGATE));
        let class = reader.entries.get(&name).and_then(|class| ConverterClass::parse(class.trim()));
        let is_raw =
            |class| matches!(class, Some(ConverterClass::ByteArray | ConverterClass::BinaryData));
        let settings = reader.family(&format!("{prefix}.")).into_iter();
        let delegate_class = reader.optional(declared::DELEGATE);
        let own = read_converter(reader);
        let (Some(ConverterClass::BinaryData), Some(delegate_class)) = (class, delegate_class)
        else {
            return (own, if is_raw(class) { Self::Only } else { Self::Never });
        };
        if is_raw(ConverterClass::parse(&delegate_class)) {
            reader.reject(declared::DELEGATE, "must be a converter for what is not bytes");
        }
        let settings = settings.map(|(rest, value)| (format!("{name}.{rest}"), value));
        let mut delegate =
            Reader::nested(settings.chain([(name.clone(), delegate_class)]).collect());
        delegate.side = reader.side;
        let converter = read_converter(&mut delegate);
        unsupported::check_remaining(&mut delegate, &[]);
        let renamed = |text: String| text.replace(&name, &prefix);
        reader.errors.extend(delegate.errors.into_iter().map(renamed));
        reader
            .warnings
            .extend(delegate.warnings.into_iter().chain(delegate.unknown_keys).map(renamed));
        (converter, Self::OrDelegate)
    }
}
