use std::time::Duration;

const LONGEST_SECONDS: u64 = 36_500 * 86_400;

/// Reads a whole number and a unit, such as `90s`, `15m`, `8h` or `7d`.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)]
        .into_iter()
        .find_map(|(unit, size)| text.strip_suffix(unit)?.trim_end().parse::<u64>().ok()?.checked_mul(size));
    match seconds {
        Some(seconds @ 0..=LONGEST_SECONDS) => Ok(Duration::from_secs(seconds)),
        Some(_) => Err("a duration is at most 36500d"),
        None => Err("a duration is a whole number and a unit: s, m, h or d, as in 15m"),
    }
}
