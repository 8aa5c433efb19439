//! Small steps over bytes that the detectors share.

/// The end of the run of bytes from `start` that satisfy `belongs`.
pub fn run_end(text: &[u8], start: usize, belongs: impl Fn(u8) -> bool) -> usize {
    start
        + text
            .iter()
            .skip(start)
            .take_while(|&&byte| belongs(byte))
            .count()
}

/// The start of the run of at most `limit` bytes before `end` that satisfy `belongs`.
pub fn run_start(text: &[u8], end: usize, limit: usize, belongs: impl Fn(u8) -> bool) -> usize {
    end - text[..end]
        .iter()
        .rev()
        .take(limit)
        .take_while(|&&byte| belongs(byte))
        .count()
}

/// Whether a word can start at `at`. Logs often hold `\n`, `%20` or a colour code in the place of
/// a separator.
pub fn starts_word(text: &[u8], at: usize) -> bool {
    match &text[..at] {
        []
        | [.., b'\\', b'n' | b'r' | b't']
        | [.., b'%', _, _]
        | [.., b'[' | b';', b'0'..=b'9', b'm']
        | [.., b'[' | b';', b'0'..=b'9', b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

pub fn is_base64url(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

pub fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}

pub fn ends_with_ignoring_case(text: &[u8], suffix: &str) -> bool {
    text.len()
        .checked_sub(suffix.len())
        .is_some_and(|start| text[start..].eq_ignore_ascii_case(suffix.as_bytes()))
}

/// Whether `value` looks generated rather than written: it has a stretch of `length` letters and
/// digits that mixes the two, or changes case more often than words do.
pub fn looks_random(value: &[u8], length: usize) -> bool {
    value
        .split(|byte| !byte.is_ascii_alphanumeric())
        .any(|part| {
            let digits = part.iter().filter(|byte| byte.is_ascii_digit()).count();
            let capitals = part.iter().filter(|byte| byte.is_ascii_uppercase()).count();
            part.len() >= length
                && ((1..part.len()).contains(&digits)
                    || (part.len().div_ceil(3)..part.len()).contains(&capitals))
        })
}
