//! Counts of the values that a record holds less exactly than the database does.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Alteration {
    /// `unavailable.value.placeholder` stands for a large value that the log left out.
    Unchanged,
    /// A decimal has more digits than its double.
    DecimalRounded,
    /// A time was cut to milliseconds.
    TimeCut,
    /// An interval's months became days.
    IntervalMonths,
    /// A bit string lost its leading zeros.
    BitsShortened,
    /// A day that no calendar has became null, or another day.
    ZeroDate,
    /// A year below 100 was taken for one from 1970 to 2069.
    YearAdjusted,
    /// A converter took a number other than 0 or 1 for a boolean.
    MadeBoolean,
}

impl Alteration {
    pub const ALL: [Self; 8] = [
        Self::Unchanged,
        Self::DecimalRounded,
        Self::TimeCut,
        Self::IntervalMonths,
        Self::BitsShortened,
        Self::ZeroDate,
        Self::YearAdjusted,
        Self::MadeBoolean,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged_mark",
            Self::DecimalRounded => "decimal_rounded",
            Self::TimeCut => "time_cut",
            Self::IntervalMonths => "interval_months",
            Self::BitsShortened => "bits_shortened",
            Self::ZeroDate => "zero_date",
            Self::YearAdjusted => "year_adjusted",
            Self::MadeBoolean => "made_boolean",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Altered([u64; Alteration::ALL.len()]);

impl Altered {
    #[inline]
    pub fn count_if(&mut self, kind: Alteration, is_altered: bool) {
        self.0[kind as usize] += u64::from(is_altered);
    }

    pub fn get(&self, kind: Alteration) -> u64 {
        self.0[kind as usize]
    }

    pub fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }
}
