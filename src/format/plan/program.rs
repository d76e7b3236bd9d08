//! Compiles a tree into steps for one encoding, and runs them.
//!
//! Everything that does not depend on the event is encoded while compiling, so that a run only
//! copies bytes and converts values, and allocates nothing.

use super::frame::Frame;
use super::function::{FunctionError, Operand, OperandWriter, apply};
use crate::format::codec::{
    Collection, Compiled, Json, Nullability, Writer, write_constant, written,
};
use crate::format::debezium::event_metadata::Scalar;
use crate::format::types::{ConvertError, convert};
use crate::model::{Alteration, Halt, HaltCode, Value};
use crate::transform::{
    ColumnValue, Constant, Conversion, Derived, Evaluator, Expression, Function, Group, Image,
    Kind, Metadata, Node, Schema, blank,
};

type Run = fn(&[Step], &mut Frame<'_>, &mut Vec<u8>) -> Result<(), Halt>;

pub(crate) struct Program {
    steps: Vec<Step>,
    run: Run,
}

enum Step {
    Copy(Vec<u8>),
    Metadata {
        field: Metadata,
        label: Vec<u8>,
        when_null: Vec<u8>,
    },
    Column(ColumnStep),
    Derived(Box<DerivedStep>),
    Changes(Box<ChangesStep>),
    CloseStruct,
    /// Takes back the separator after the root, which is compiled as a field with no name.
    CloseRoot,
}

struct ColumnStep {
    image: Image,
    index: usize,
    conversion: Conversion,
    /// What comes before a value. The others are whole fields.
    label: Vec<u8>,
    when_null: Option<Vec<u8>>,
    when_absent: Option<Vec<u8>>,
    when_unchanged: Option<Vec<u8>>,
}

struct DerivedStep {
    /// Writes the function's input with [`OperandWriter`].
    source: Program,
    other: Option<Program>,
    function: Function,
    schema: Schema,
    field: String,
    label: Vec<u8>,
    when_null: Vec<u8>,
    /// A column whose placeholder for an unchanged value skips the function, and the whole field for it.
    when_unchanged: Option<(Image, usize, Vec<u8>)>,
    /// Likewise for when the function fails on the fallback for a value that an old row lacks.
    when_absent: Option<(Image, usize, Vec<u8>)>,
}

struct ChangesStep {
    fields: Vec<ComparedField>,
    lists_equal: bool,
    label: Vec<u8>,
}

struct ComparedField {
    /// As an item of the list.
    name: Vec<u8>,
    /// The column, if the old and the new value are nothing else.
    index: Option<usize>,
    values: [Program; 2],
}

/// The evaluator for trees that have only constants.
pub(crate) struct ConstantEvaluator;

impl Evaluator for ConstantEvaluator {
    fn evaluate(&mut self, node: &Node) -> Result<Constant, Halt> {
        parse_answer(Program::question(node)?.constant()?)
    }
}

pub(super) fn parse_answer(answer: &[u8]) -> Result<Constant, Halt> {
    match Operand::read(answer) {
        Operand::Null => Ok(Constant::Null),
        Operand::Text(text) => Ok(text.into()),
        _ => serde_json::from_slice(answer)
            .map_err(|_| Halt::internal("a transform's answer is not JSON")),
    }
}

impl Program {
    /// Writes what [`parse_answer`] reads: JSON, but a text as an operand, which needs no escapes.
    pub fn question(node: &Node) -> Result<Self, Halt> {
        match node {
            Node::Leaf(Schema { kind: Kind::String, .. }, _) => Self::operand(node),
            _ => Self::compile::<Json>(node, b"", b""),
        }
    }

    /// Writes what [`Operand::read`] reads.
    pub fn operand(node: &Node) -> Result<Self, Halt> {
        Self::compile::<OperandWriter>(node, b"", b"")
    }

    /// The bytes of a tree that has only constants.
    pub fn constant(&self) -> Result<&[u8], Halt> {
        match &self.steps[..] {
            [] => Ok(&[]),
            [Step::Copy(bytes)] => Ok(bytes),
            _ => Err(Halt::internal("a record that has no event was planned to read one")),
        }
    }

    /// Replaces the contents of `out`.
    pub fn write(&self, frame: &mut Frame<'_>, out: &mut Vec<u8>) -> Result<(), Halt> {
        out.clear();
        (self.run)(&self.steps, frame, out)
    }
}

impl Compiled for Program {
    fn compile<W: Writer>(root: &Node, prefix: &[u8], suffix: &[u8]) -> Result<Self, Halt> {
        let mut steps = Vec::new();
        copy(&mut steps, prefix);
        compile::<W>(&mut steps, None, root)?;
        match steps.last_mut() {
            _ if !W::DELIMITED => {}
            Some(Step::Copy(last)) => drop(last.pop()),
            _ => steps.push(Step::CloseRoot),
        }
        copy(&mut steps, suffix);
        Ok(Self { steps, run: run::<W> })
    }
}

fn copy(steps: &mut Vec<Step>, bytes: &[u8]) {
    match steps.last_mut() {
        Some(Step::Copy(last)) => last.extend_from_slice(bytes),
        _ if bytes.is_empty() => {}
        _ => steps.push(Step::Copy(bytes.to_vec())),
    }
}

fn label<W: Writer>(name: Option<&str>, nullability: Nullability) -> Vec<u8> {
    written(|out| {
        if let Some(name) = name {
            W::open_field(out, name);
        }
        W::present(out, nullability);
    })
}

fn null_field<W: Writer>(name: Option<&str>, schema: &Schema) -> Result<Vec<u8>, Halt> {
    if let Some(default) = schema.null_replacement() {
        return constant_field::<W>(name, schema, default);
    }
    let nullability = Nullability::of(schema);
    Ok(written(|out| match name {
        Some(name) => W::null_field(out, name, nullability),
        None => {
            W::null(out, nullability);
            W::close_field(out);
        }
    }))
}

fn constant_field<W: Writer>(
    name: Option<&str>,
    schema: &Schema,
    value: &Constant,
) -> Result<Vec<u8>, Halt> {
    let mut out = Vec::new();
    write_constant::<W>(&mut out, name, schema, value)?;
    if name.is_none() {
        W::close_field(&mut out);
    }
    Ok(out)
}

fn compile<W: Writer>(steps: &mut Vec<Step>, name: Option<&str>, node: &Node) -> Result<(), Halt> {
    match node {
        Node::Struct(group) => {
            let nullability =
                if group.optional { Nullability::Optional } else { Nullability::Required };
            copy(steps, &label::<W>(name, nullability));
            compile_group::<W>(steps, group)?;
        }
        Node::Leaf(schema, Expression::Derived(derived)) => {
            let step = compile_derived::<W>(name, schema, derived)?;
            if node.is_constant() {
                let mut field = Vec::new();
                let other = step.other.as_ref().map_or(Ok(&[][..]), Program::constant)?;
                step.write::<W>([step.source.constant()?, other], &mut Vec::new(), &mut field)
                    .map_err(|error| error.halt(&step.field, None))?;
                copy(steps, &field);
            } else {
                steps.push(Step::Derived(Box::new(step)));
            }
        }
        Node::Leaf(schema, Expression::Changes(changes)) => {
            steps.push(Step::Changes(Box::new(ChangesStep {
                fields: changes
                    .fields
                    .iter()
                    .map(compile_compared::<W>)
                    .collect::<Result<_, _>>()?,
                lists_equal: changes.lists_equal,
                label: label::<W>(name, Nullability::of(schema)),
            })));
        }
        Node::Leaf(schema, Expression::Constant(value)) => {
            copy(steps, &constant_field::<W>(name, schema, value)?);
        }
        Node::Leaf(schema, Expression::Metadata(field)) => steps.push(Step::Metadata {
            field: *field,
            label: label::<W>(name, Nullability::of(schema)),
            when_null: null_field::<W>(name, schema)?,
        }),
        Node::Leaf(schema, Expression::Column(column)) => {
            steps.push(Step::Column(compile_column::<W>(name, schema, column)?));
        }
    }
    Ok(())
}

fn compile_group<W: Writer>(steps: &mut Vec<Step>, group: &Group) -> Result<(), Halt> {
    copy(steps, &written(W::open_struct));
    for (name, node) in &group.fields {
        compile::<W>(steps, Some(name), node)?;
    }
    match steps.last_mut() {
        _ if !W::DELIMITED => {}
        // Bytes that are copied last end in the separator to take back, if there is one at all.
        Some(Step::Copy(last)) => {
            W::close_struct(last);
            W::close_field(last);
        }
        _ => steps.push(Step::CloseStruct),
    }
    Ok(())
}

fn compile_column<W: Writer>(
    name: Option<&str>,
    schema: &Schema,
    column: &ColumnValue,
) -> Result<ColumnStep, Halt> {
    let nullability = Nullability::of(schema);
    let field = |value: &Option<Constant>| {
        value.as_ref().map(|value| constant_field::<W>(name, schema, value)).transpose()
    };
    Ok(ColumnStep {
        image: column.image,
        index: column.index,
        conversion: column.conversion.clone(),
        label: label::<W>(name, nullability),
        when_null: schema.optional.then(|| null_field::<W>(name, schema)).transpose()?,
        when_absent: field(&column.when_absent)?,
        when_unchanged: field(&column.when_unchanged)?,
    })
}

fn compile_derived<W: Writer>(
    name: Option<&str>,
    schema: &Schema,
    derived: &Derived,
) -> Result<DerivedStep, Halt> {
    let (mut when_unchanged, mut when_absent) = (None, None);
    let origin = match &derived.source {
        Node::Leaf(_, Expression::Derived(json))
            if matches!(derived.function, Function::VectorText | Function::Geometry(_)) =>
        {
            &json.source
        }
        source => source,
    };
    if let Node::Leaf(_, Expression::Column(column)) = origin {
        let instead = |value: &Constant| {
            Ok::<_, Halt>((column.image, column.index, constant_field::<W>(name, schema, value)?))
        };
        match derived.function {
            Function::Hash { .. } | Function::Truncate(_) | Function::Geometry(_) => {
                when_unchanged = column.when_unchanged.as_ref().map(instead).transpose()?;
            }
            Function::VectorText if column.when_unchanged.is_some() => {
                when_unchanged = Some(instead(&column.placeholder_text.as_str().into())?);
            }
            Function::Cast(_) | Function::Time { .. } => {
                when_absent = Some(instead(&blank(schema))?)
            }
            _ => {}
        }
    }
    let source = match derived.function {
        Function::Json => Program::compile::<Json>(&derived.source, &Operand::TEXT_OPENING, b"")?,
        _ => Program::operand(&derived.source)?,
    };
    Ok(DerivedStep {
        source,
        other: derived.other.as_ref().map(Program::operand).transpose()?,
        function: derived.function.clone(),
        schema: schema.clone(),
        field: derived.field.clone(),
        label: label::<W>(name, Nullability::of(schema)),
        when_null: null_field::<W>(name, schema)?,
        when_unchanged,
        when_absent,
    })
}

fn compile_compared<W: Writer>(
    (name, values): &(String, [Node; 2]),
) -> Result<ComparedField, Halt> {
    let index = match values {
        [Node::Leaf(_, Expression::Column(old)), Node::Leaf(_, Expression::Column(new))]
            if (old.image, new.image, old.index) == (Image::Before, Image::After, new.index) =>
        {
            Some(old.index)
        }
        _ => None,
    };
    let name = written(|out| {
        W::present(out, Nullability::Optional);
        W::string(out, name.as_bytes());
    });
    Ok(ComparedField {
        name,
        index,
        values: [Program::question(&values[0])?, Program::question(&values[1])?],
    })
}

fn run<W: Writer>(steps: &[Step], frame: &mut Frame<'_>, out: &mut Vec<u8>) -> Result<(), Halt> {
    for step in steps {
        match step {
            Step::Copy(bytes) => append(out, bytes),
            Step::Column(column) => {
                if let Err(error) = run_column::<W>(column, frame, out) {
                    return Err(halt(error, column.index, frame));
                }
            }
            Step::Metadata { field, label, when_null } => {
                match frame.metadata.get(*field, &mut frame.workspace.scratch.value) {
                    Scalar::Null => append(out, when_null),
                    Scalar::Number(number) => {
                        append(out, label);
                        W::integer(out, number);
                        W::close_field(out);
                    }
                    Scalar::Text(text) => {
                        append(out, label);
                        W::string(out, text);
                        W::close_field(out);
                    }
                }
            }
            Step::Derived(step) => step.run::<W>(frame, out)?,
            Step::Changes(step) => step.run::<W>(frame, out)?,
            Step::CloseStruct => {
                W::close_struct(out);
                W::close_field(out);
            }
            Step::CloseRoot => drop(out.pop()),
        }
    }
    Ok(())
}

#[inline]
fn run_column<W: Writer>(
    column: &ColumnStep,
    frame: &mut Frame<'_>,
    out: &mut Vec<u8>,
) -> Result<(), ConvertError> {
    let row = frame.row(column.image).ok_or(ConvertError::Missing)?;
    let fallback = match row.value(column.index).ok_or(ConvertError::Missing)? {
        Value::Text(text) => {
            append(out, &column.label);
            match convert::<W>(&column.conversion, text, &mut frame.workspace.scratch, out) {
                Err(ConvertError::BecomesNull) if column.when_null.is_some() => {
                    out.truncate(out.len() - column.label.len());
                    &column.when_null
                }
                converted => return converted.map(|()| W::close_field(out)),
            }
        }
        Value::Null if row.whole => &column.when_null,
        Value::Null => &column.when_absent,
        Value::Unchanged => {
            frame.workspace.scratch.altered.count_if(Alteration::Unchanged, true);
            &column.when_unchanged
        }
    };
    append(out, fallback.as_ref().ok_or(ConvertError::Missing)?);
    Ok(())
}

impl DerivedStep {
    #[inline(never)]
    fn run<W: Writer>(&self, frame: &mut Frame<'_>, out: &mut Vec<u8>) -> Result<(), Halt> {
        if let Some((image, index, placeholder)) = &self.when_unchanged
            && frame.row(*image).is_some_and(|row| row.is_unchanged(*index))
        {
            frame.workspace.scratch.altered.count_if(Alteration::Unchanged, true);
            append(out, placeholder);
            return Ok(());
        }
        let (start, mut input) = (out.len(), frame.workspace.operands.pop().unwrap_or_default());
        self.source.write(frame, &mut input)?;
        let mut other = Vec::new();
        if let Some(program) = &self.other {
            other = frame.workspace.operands.pop().unwrap_or_default();
            program.write(frame, &mut other)?;
        }
        let written = self.write::<W>([&input, &other], &mut frame.workspace.scratch.value, out);
        frame.workspace.operands.extend(self.other.is_some().then_some(other));
        frame.workspace.operands.push(input);
        let Err(error) = written else { return Ok(()) };
        if let Some((image, index, blank)) = &self.when_absent
            && frame.row(*image).is_some_and(|row| row.value(*index) == Some(Value::Null))
        {
            out.truncate(start);
            append(out, blank);
            return Ok(());
        }
        Err(error.halt(&self.field, Some(frame.event)))
    }

    fn write<W: Writer>(
        &self,
        inputs: [&[u8]; 2],
        text: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), FunctionError> {
        let start = out.len();
        append(out, &self.label);
        text.clear();
        if apply::<W>(&self.function, inputs.map(Operand::read), &self.schema, text, out)? {
            W::close_field(out);
        } else {
            out.truncate(start);
            append(out, &self.when_null);
        }
        Ok(())
    }
}

impl ChangesStep {
    #[inline(never)]
    fn run<W: Writer>(&self, frame: &mut Frame<'_>, out: &mut Vec<u8>) -> Result<(), Halt> {
        append(out, &self.label);
        let mut failure = Ok(());
        let listed = self.fields.iter().filter(|field| match field.is_equal(frame) {
            Ok(is_equal) => is_equal == self.lists_equal,
            Err(halt) => {
                failure = Err(halt);
                false
            }
        });
        W::collection(out, Collection::Array, listed, |out, field| {
            append(out, &field.name);
            Ok::<_, Halt>(())
        })?;
        W::close_field(out);
        failure
    }
}

impl ComparedField {
    /// The same text gives the same value, and so is not converted. Other texts may do so too.
    fn is_equal(&self, frame: &mut Frame<'_>) -> Result<bool, Halt> {
        let mut text = |image| frame.row(image)?.value(self.index?);
        if let old @ Some(Value::Text(_)) = text(Image::Before)
            && old == text(Image::After)
        {
            return Ok(true);
        }
        let [mut old, mut new] =
            [(); 2].map(|()| frame.workspace.operands.pop().unwrap_or_default());
        self.values[0].write(frame, &mut old)?;
        self.values[1].write(frame, &mut new)?;
        let is_equal = old == new;
        frame.workspace.operands.extend([old, new]);
        Ok(is_equal)
    }
}

/// Most of Avro's labels are empty or one byte, for which a call to `memcpy` costs too much.
#[inline]
fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    match bytes {
        [] => {}
        [byte] => out.push(*byte),
        _ => out.extend_from_slice(bytes),
    }
}

#[cold]
fn halt(error: ConvertError, index: usize, frame: &Frame<'_>) -> Halt {
    let (table, place) = (frame.event.table, frame.event.place());
    let (what, remedy) = frame.dialect.explain(error);
    let column = table.columns.get(index).map_or("?", |column| &column.name);
    let cause = format!("column {column} of {} {what}, {place}", table.name);
    Halt::new(HaltCode::UnrepresentableValue, cause, remedy)
}
