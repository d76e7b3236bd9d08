//! Tells real dates from the zero and impossible ones that some databases store.

/// The year, month and day of a text that begins with `YYYY-MM-DD`.
#[inline]
pub(crate) fn date_parts(text: &[u8]) -> Option<[u16; 3]> {
    let [year @ .., b'-', m, month, b'-', d, day] = text.first_chunk::<10>()? else { return None };
    let number = |digits: &[u8]| {
        let add = |sum, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u16::from(byte - b'0'));
        digits.iter().try_fold(0, add)
    };
    Some([number(year)?, number(&[*m, *month])?, number(&[*d, *day])?])
}

/// False for a day that no calendar has, such as `2024-00-15` or `2023-02-31`.
#[inline]
pub(crate) fn is_real_day([year, month, day]: [u16; 3]) -> bool {
    let is_leap_year = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days = match month {
        2 => 28 + u16::from(is_leap_year),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    };
    (1..=days).contains(&day)
}

#[inline]
pub(crate) fn is_real_date(text: &[u8]) -> bool {
    date_parts(text).is_some_and(is_real_day)
}
